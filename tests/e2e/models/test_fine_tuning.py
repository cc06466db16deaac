"""Steps of small transformers at open shapes, in full and with LoRA, beside PyTorch."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from bench.training_set import STEPS
from model_zoo import fine_tuning
from support import compile_model

pytestmark = pytest.mark.slow

NETWORKS = {
    "distilbert": partial(
        fine_tuning.distilbert, dim=128, hidden_dim=512, n_layers=2, n_heads=2, vocab_size=1024
    ),
    "llama": partial(
        fine_tuning.llama,
        hidden_size=128,
        intermediate_size=512,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=1,
        vocab_size=1024,
    ),
}


@pytest.mark.parametrize("name", ["distilbert", "llama", "llama_lora"])
def test_losses_fall_as_pytorchs_do(target, tmp_path, name):
    kind, _, lora = name.partition("_")
    adapt = fine_tuning.with_lora if lora else lambda network: network
    step = replace(STEPS[name], network=lambda: fine_tuning.Logits(adapt(NETWORKS[kind]())))
    inputs = fine_tuning.padded_tokens(2, 61, 1024)
    inputs["target"] = fine_tuning.next_tokens(inputs) if kind == "llama" else np.arange(2)
    theirs = step.load("eager", inputs, 1)
    model = compile_model(step.export(tmp_path, inputs), target, *step.flags)
    losses = np.array([(model.run(inputs)[0], theirs()) for _ in range(4)])
    assert losses[:, 0] == pytest.approx(losses[:, 1], rel=1e-5)
    falls = losses[0] - losses[-1]
    assert falls[0] == pytest.approx(falls[1], rel=0.02)
    if model.simulator:
        model.simulator.reset_counters()
        model.run(inputs)
        # A kernel that reads one number in many threads must not hide another's waste.
        kernels = model.simulator.counters()["kernels"]
        moved = np.array([each["global_bytes_moved"] for each in kernels])
        used = np.minimum([each["global_bytes_requested"] for each in kernels], moved)
        print(f"{name} asks for {used.sum() / moved.sum():.1%} of the bytes that it moves")
        assert used.sum() > 0.9 * moved.sum()
