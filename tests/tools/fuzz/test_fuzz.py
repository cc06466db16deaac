"""The differential test's short run, and its shrinker. `make fuzz` is the long run."""

from fuzz.check import failures_among, shrink
from fuzz.generate import generate
from fuzz.graph import to_model
from support.machine import has_gpu


def test_random_graphs_match_the_evaluator(target):
    graphs = [generate(seed) for seed in range(100 if target == "cpu" else 20)]
    flags = ["--target", target, *([] if has_gpu() else ["--simulate"])]
    assert failures_among(graphs, flags) == []


def test_a_failure_shrinks_to_the_node_that_causes_it():
    def kinds(graph):
        return [node.op_type for node in to_model([graph]).graph.node]

    graph = next(g for g in map(generate, range(1000)) if "Conv" in kinds(g)[3:-2])
    assert kinds(shrink(graph, lambda each: "Conv" in kinds(each))) == ["Conv"]
