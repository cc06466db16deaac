"""`--decoder` alone, on language models from each exporter, against PyTorch."""

import runpy
import sys
import warnings
from io import StringIO
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import snapshot_download

from bench.language_engines import built_by_genai
from e2e.models.test_open_architectures import build
from support import compile_model, relative_error

pytestmark = pytest.mark.slow

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHAT = Path(__file__).resolve().parents[3] / "examples/chat/chat.py"
SIZES = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "vocab_size": 200}
GROUPED = SIZES | {"intermediate_size": 96, "num_key_value_heads": 2, "head_dim": 16}
PROMPTS = [list(range(count, 2 * count)) for count in (1, 36, 7, 19)]
TINY = {
    "gpt2": SIZES | {"bos_token_id": 1, "eos_token_id": 2},
    "llama": GROUPED,
    "qwen3": GROUPED,
    "gemma2": GROUPED | {"sliding_window": 8},
}


class WithCache(torch.nn.Module):
    """The ports of Optimum's text-generation-with-past."""

    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, input_ids, attention_mask, position_ids, *past):
        cache = transformers.DynamicCache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, layer)
        inputs = {"attention_mask": attention_mask, "position_ids": position_ids}
        logits = self.network(input_ids, past_key_values=cache, **inputs).logits
        return logits, *(each for keys, values, *_ in cache for each in (keys, values))


def export(network, path, dynamo):
    heads = getattr(network.config, "num_key_value_heads", network.config.num_attention_heads)
    parts = [f"{layer}.{part}" for layer in range(2) for part in ("key", "value")]
    ones = torch.ones(2, 8, dtype=torch.int64)
    example = (ones[:, :3].clone(), ones, ones[:, :3].cumsum(1) + 4)
    example += tuple(torch.zeros(2, heads, 5, 16) for _ in parts)
    names = ["input_ids", "attention_mask", "position_ids"]
    names += [f"past_key_values.{part}" for part in parts]
    axes = [{0: "batch", 1: name} for name in ("new", "total", "new")]
    axes += [{0: "batch", 2: "cached"}] * len(parts)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            WithCache(network).eval(),
            example,
            path,
            input_names=names,
            output_names=["logits", *(f"present.{part}" for part in parts)],
            dynamo=dynamo,
            **{"dynamic_shapes": (*axes[:3], tuple(axes[3:]))}
            if dynamo
            else {"dynamic_axes": dict(zip(names, axes, strict=True))},
        )
    return path


@torch.no_grad()
def assert_continues_as_pytorch(model, network, prompt, count):
    tokens, new = list(prompt), list(prompt)
    rows = []
    for _ in range(count):
        rows.append(model.run({"input_ids": [new]})[0].ravel())
        new = [int(rows[-1].argmax())]
        tokens += new
    expected = network.eval()(torch.tensor([tokens[:-1]])).logits[0, -count:].numpy()
    assert expected.argmax(1).tolist() == tokens[-count:]
    assert relative_error(np.stack(rows), expected) < 1e-4


@torch.no_grad()
def assert_slots_continue_as_pytorch(model, network, prompts, count):
    """All advance together, in another order than their slots'."""
    slots = list(range(len(prompts)))[::-1]
    pairs = zip(prompts, slots, strict=True)
    rows = [np.concatenate([model.run({"input_ids": [a], "slots": [b]})[0] for a, b in pairs])]
    while len(rows) < count:
        rows += model.run({"input_ids": rows[-1].argmax(-1), "slots": slots})
    for prompt, logits in zip(prompts, np.concatenate(rows, 1), strict=True):
        tokens = [*prompt, *logits.argmax(1)[:-1]]
        expected = network.eval()(torch.tensor([tokens])).logits[0, -count:].numpy()
        assert expected.argmax(1).tolist() == logits.argmax(1).tolist()
        assert relative_error(logits, expected) < 1e-4


def kernels_of_a_token(model, **slots):
    model.simulator.reset_counters()
    model.run({"input_ids": [[1]]} | slots)
    return model.simulator.counters()["launches"]


@pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])
@pytest.mark.parametrize("name", TINY)
def test_an_export_of_pytorchs_gives_its_greedy_tokens(name, dynamo, target, tmp_path):
    torch.manual_seed(0)
    network = build(name, transformers.AutoModelForCausalLM, "eager", **TINY[name])
    path = export(network, tmp_path / "model.onnx", dynamo)
    model = compile_model(path, target, "--decoder=100", "--dim=tokens=1..16")
    assert_continues_as_pytorch(model, network, range(3, 39), 64)
    assert not model.simulator or kernels_of_a_token(model) <= 5 * 2 + 5
    if dynamo:
        model = compile_model(path, target, "--decoder=100", "--dim=tokens=1..16", "--slots=4")
        assert_slots_continue_as_pytorch(model, network, PROMPTS, 24)


@pytest.mark.parametrize("name", ["llama", "qwen3"])
def test_a_build_of_genais_gives_pytorchs_greedy_tokens(name, target, tmp_path):
    torch.manual_seed(0)
    network = build(name, transformers.AutoModelForCausalLM, **TINY[name])
    for each in (network, transformers.AutoTokenizer.from_pretrained(SMOL)):
        each.save_pretrained(tmp_path / name)
    model = compile_model(
        built_by_genai(tmp_path / name, tmp_path, "fp32"), target, "--decoder=700"
    )
    assert_continues_as_pytorch(model, network, np.arange(600) % 197, 64)


def test_a_mixture_of_experts_from_genai_gives_pytorchs_greedy_tokens(target, tmp_path):
    torch.manual_seed(0)
    experts = {"num_local_experts": 4, "num_experts_per_tok": 2, "sliding_window": 8}
    network = build("gpt_oss", transformers.AutoModelForCausalLM, "eager", **GROUPED, **experts)
    for each in (network, transformers.AutoTokenizer.from_pretrained(SMOL)):
        each.save_pretrained(tmp_path / "source")
    path = built_by_genai(tmp_path / "source", tmp_path, "fp32")
    assert_continues_as_pytorch(compile_model(path, target, "--decoder=99"), network, range(30), 64)
    model = compile_model(path, target, "--decoder=99", "--slots=4")
    assert_slots_continue_as_pytorch(model, network, PROMPTS, 24)


@pytest.fixture(scope="module")
def smol():
    wanted = ["config.json", "*token*.json", "*.safetensors"]
    return Path(snapshot_download(SMOL, allow_patterns=wanted))


def test_smollm2_gives_pytorchs_greedy_tokens(smol, tmp_path):
    model = compile_model(built_by_genai(smol, tmp_path, "fp32"), "cpu", "--decoder=2048")
    network = transformers.AutoModelForCausalLM.from_pretrained(smol, dtype=torch.float32)
    prompt = transformers.AutoTokenizer.from_pretrained(smol).encode("The history of the bicycle")
    assert_continues_as_pytorch(model, network, prompt, 64)
    model = compile_model(
        built_by_genai(smol, tmp_path, "fp32"), "cpu", "--decoder=99", "--slots=4"
    )
    assert_slots_continue_as_pytorch(model, network, [prompt[:it] for it in (1, 5, 2, 4)], 64)


def test_a_token_of_smollm2_reads_each_weight_once_with_the_whole_gpu(smol, cuda, tmp_path):
    flags = "--decoder=1024", "--arch=sm_90", "--no-size-classes"
    path = built_by_genai(smol, tmp_path, "int4")
    model = compile_model(path, cuda, *flags, simulate=True)
    # The simulator would take minutes over a long prompt.
    on_cpu = compile_model(path, "cpu", "--decoder=1024", "--keep-fp32=*")
    on_cpu.run({"input_ids": [range(800)]})
    on_cpu.save_slot(tmp_path / "slot")
    model.load_slot(tmp_path / "slot")
    model.simulator.reset_counters()
    token = {"input_ids": [[5]]}
    assert relative_error(model.run(token)[0], on_cpu.run(token)[0]) < 1e-4
    counts = model.simulator.counters()
    assert counts["launches"] <= 5 * 30 + 5 and counts["graph_launches"] == 1
    multiprocessors = 132
    assert sum(it["blocks"] < multiprocessors * it["launches"] for it in counts["kernels"]) == 1
    needed = model.report["weights_bytes"] + model.report["state_bytes"] * 801 / 1024
    assert 0.95 * needed < counts["distinct_bytes_read"] < 1.05 * needed


def test_smollm2_chats_from_the_builders_default_int4_file(smol, tmp_path, monkeypatch, capsys):
    model = compile_model(built_by_genai(smol, tmp_path, "int4"), "cpu", "--decoder=2048")
    questions = "What is the capital of France?\nAnd of Italy?\n"
    monkeypatch.setattr(sys, "stdin", StringIO(questions))
    runpy.run_path(str(CHAT))["main"](
        [str(model.path), str(smol), "--temperature=0", "--tokens=24"]
    )
    answers = capsys.readouterr().out
    assert 0 <= answers.find("Paris") < answers.find("Rome"), answers


def test_smollm2_is_nearer_itself_from_our_quantiser_than_from_the_builders(smol, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(smol)
    text = [tokenizer.encode(" ".join(topics["objects"].split()))[:256]]
    network = transformers.AutoModelForCausalLM.from_pretrained(smol, dtype=torch.float32)
    expected = network(torch.tensor(text)).logits[0].detach().log_softmax(1)

    def divergence_and_bytes(path, *flags):
        model = compile_model(path, "cpu", "--decoder=256", "--output=logits", *flags)
        actual = torch.tensor(model.run({"input_ids": text})[0][0]).log_softmax(1)
        return (expected.exp() * (expected - actual)).sum(1).mean(), model.report["weights_bytes"]

    exact = built_by_genai(smol, tmp_path, "fp32")
    theirs, their_bytes = divergence_and_bytes(built_by_genai(smol, tmp_path, "int4"))
    ours, our_bytes = divergence_and_bytes(exact, "--quantize=int4")
    assert ours < 0.8 * theirs and our_bytes <= their_bytes
    assert divergence_and_bytes(exact, "--quantize=int8")[0] < 0.01
