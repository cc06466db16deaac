"""Exports GPT-2, compiles it with its KV cache as state, and continues a prompt greedily."""

import argparse
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

import salicon

REPOSITORY = "openai-community/gpt2"
PROMPT = "The best way to learn a new language is"
FLAGS = [
    *("--dim", "new=1..128", "--dim", "past=0..896"),
    *("--state", "present.*=past_key_values.*"),
    *("--tune-for", "new=1"),
]


class Step(nn.Module):
    """Takes new tokens and the cache, and gives the next token's logits and the longer cache."""

    def __init__(self) -> None:
        super().__init__()
        self.network = AutoModelForCausalLM.from_pretrained(REPOSITORY)

    def forward(self, tokens: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        cache = DynamicCache()
        for index, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, index)
        logits = self.network(tokens, past_key_values=cache, logits_to_keep=1).logits
        return logits, *(each for keys, values, *_ in cache for each in (keys, values))


def export(path: Path) -> None:
    step = Step().eval()
    config = step.network.config
    names = [f"{layer}.{part}" for layer in range(config.n_layer) for part in ("key", "value")]
    past = [torch.zeros(1, config.n_head, 5, config.n_embd // config.n_head) for _ in names]
    inputs = [f"past_key_values.{name}" for name in names]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            step,
            (torch.zeros(1, 3, dtype=torch.int64), *past),
            path,
            input_names=["input_ids", *inputs],
            output_names=["logits", *(f"present.{name}" for name in names)],
            dynamic_axes={"input_ids": {1: "new"}} | {name: {2: "past"} for name in inputs},
            dynamo=False,
        )


def generate(model: salicon.Model, prompt: Sequence[int], count: int) -> Iterator[int]:
    """The library keeps the cache, so after the prompt each run is given one token."""
    model.reset()
    tokens = list(prompt)
    for _ in range(count):
        (logits,) = model.run({"input_ids": [tokens]})
        tokens = [int(logits.argmax())]
        yield tokens[0]


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default=PROMPT)
    parser.add_argument("--tokens", type=int, default=32, help="how many to generate")
    parser.add_argument("--target", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--simulate", action="store_true", help="run CUDA code without a GPU")
    return parser.parse_args(arguments)


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse(arguments)
    try:
        tokenizer = AutoTokenizer.from_pretrained(REPOSITORY)
        prompt = tokenizer.encode(options.prompt)
        with tempfile.TemporaryDirectory() as folder:
            model_file, library = Path(folder, "gpt2.onnx"), Path(folder, "libgpt2.so")
            export(model_file)
            flags = ["--target", options.target, *FLAGS]
            subprocess.run(["saliconc", model_file, "-o", library, *flags], check=True)
            with salicon.load(library, simulate=options.simulate) as model:
                print(tokenizer.decode([*prompt, *generate(model, prompt, options.tokens)]))
    except (OSError, subprocess.CalledProcessError, salicon.Error) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
