"""Differential testing: random graphs, compiled, against the evaluator. Run `python -m fuzz`."""
