"""Runs a workload on Salicon and on PyTorch, and compares their results and times."""
