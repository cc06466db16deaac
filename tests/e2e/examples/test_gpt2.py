"""GPT-2 from one library that keeps its KV cache."""

import runpy
from pathlib import Path

import pytest
import torch
import transformers

from e2e.exports import cached
from support import compile_model, relative_error

EXAMPLE = Path(__file__).resolve().parents[3] / "examples/gpt2/generate.py"


@pytest.mark.slow
def test_gpt2_generates_the_tokens_that_pytorch_does(target):
    example = runpy.run_path(str(EXAMPLE))
    write = example["export"]
    path = cached(write, lambda folder: write(folder / "model.onnx"), "gpt2") / "model.onnx"
    tokenizer = transformers.AutoTokenizer.from_pretrained(example["REPOSITORY"])
    network = transformers.AutoModelForCausalLM.from_pretrained(example["REPOSITORY"])
    prompt = tokenizer.encode(example["PROMPT"])
    expected = network.generate(
        torch.tensor([prompt]),
        do_sample=False,
        max_new_tokens=33,
        output_logits=True,
        return_dict_in_generate=True,
    )

    with compile_model(path, target, *example["FLAGS"]) as model:
        assert [port.name for port in (*model.inputs, *model.outputs)] == ["input_ids", "logits"]
        model.run({"input_ids": [[0]]})  # Generating must start by forgetting this.
        tokens = list(example["generate"](model, prompt, 32))
        (logits,) = model.run({"input_ids": [tokens[-1:]]})

    error = relative_error(logits[0], expected.logits[-1])
    print(f"gpt2 on {target}: error {error:.1e} after {tokenizer.decode(prompt + tokens)!r}")
    assert tokens == expected.sequences[0, len(prompt) : -1].tolist()
    assert error < 1e-4


@pytest.mark.slow
def test_script_continues_its_prompt(capsys):
    runpy.run_path(str(EXAMPLE))["main"](["One, two, three,", "--tokens=3", "--target=cpu"])
    assert capsys.readouterr().out == "One, two, three, four, five\n"
