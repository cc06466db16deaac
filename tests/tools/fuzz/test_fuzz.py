"""The differential test's short run, and its shrinker. `make fuzz` is the long run."""

import dataclasses

import pytest

from fuzz.check import failures_among, shrink
from fuzz.generate import generate
from fuzz.graph import to_model
from fuzz.trial import choose_trial
from support.machine import has_gpu


def test_random_graphs_match_the_evaluator(target):
    graphs = [generate(seed) for seed in range(100 if target == "cpu" else 20)]
    flags = ["--target", target, *([] if has_gpu() else ["--simulate"])]
    assert failures_among(graphs, flags) == []


@pytest.mark.parametrize(
    ("count", "arena_share"), [(3, None), pytest.param(20, 0.7, marks=pytest.mark.slow)]
)
def test_graphs_with_state_and_variants_match_onnxruntime(count, arena_share):
    graphs = [graph for graph in map(generate, range(100, 300)) if graph.state][:count]
    trial = dataclasses.replace(
        choose_trial(0), keeps_state=True, tunes=True, arena_share=arena_share
    )
    assert failures_among(graphs, ["--target", "cpu"], trial) == []


def test_a_failure_shrinks_to_the_node_that_causes_it():
    def kinds(graph):
        return [node.op_type for node in to_model([graph]).graph.node]

    graph = next(g for g in map(generate, range(1000)) if "Conv" in kinds(g)[3:-2])
    assert kinds(shrink(graph, lambda each: "Conv" in kinds(each))) == ["Conv"]
