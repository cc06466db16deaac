"""Chats with a language model that was compiled with `saliconc --decoder`."""

import argparse
import sys
from collections.abc import Container, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from transformers import AutoTokenizer, TextStreamer

import salicon


def sample(
    logits: NDArray[np.floating], temperature: float, top_p: float, random: np.random.Generator
) -> int:
    """Draws from the likeliest tokens that together have a probability of `top_p`."""
    if temperature <= 0:
        return int(logits.argmax())
    order = np.argsort(-logits)
    weights = np.exp((logits[order].astype(np.float64) - logits.max()) / temperature)
    totals = np.cumsum(weights)
    kept = int(np.searchsorted(totals, top_p * totals[-1])) + 1
    return int(order[np.searchsorted(totals[:kept], random.random() * totals[:kept][-1])])


class Context:
    """The tokens that the library has cached, so that only what is new is run."""

    def __init__(self, model: salicon.Model) -> None:
        self._model = model
        self._cached: list[int] = []

    def logits_after(self, tokens: Sequence[int]) -> NDArray[np.floating]:
        # A chat template may rewrite the end of an earlier turn.
        most = min(len(self._cached), len(tokens) - 1)
        shared = next((i for i in range(most) if self._cached[i] != tokens[i]), most)
        self._model.truncate(shared)
        del self._cached[shared:]
        (logits,) = self._model.run({self._model.inputs[0].name: [tokens[shared:]]})
        self._cached = list(tokens)
        return np.ravel(logits)


def reply(
    context: Context,
    prompt: Sequence[int],
    ends: Container[int],
    options: argparse.Namespace,
    random: np.random.Generator,
) -> Iterator[int]:
    tokens = list(prompt)
    for _ in range(options.tokens):
        token = sample(context.logits_after(tokens), options.temperature, options.top_p, random)
        if token in ends:
            return
        tokens.append(token)
        yield token


def chat(model: salicon.Model, options: argparse.Namespace) -> None:
    tokenizer = AutoTokenizer.from_pretrained(options.tokenizer)
    context, random = Context(model), np.random.default_rng(options.seed)
    # A turn may end with another special token than a text does.
    ends = set(tokenizer.all_special_ids)
    ends |= {token for token, added in tokenizer.added_tokens_decoder.items() if added.special}
    messages = []
    while line := sys.stdin.readline():
        messages.append({"role": "user", "content": line.strip()})
        text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        prompt = tokenizer.encode(text, add_special_tokens=False)
        streamer: Any = TextStreamer(tokenizer)
        answer = []
        for token in reply(context, prompt, ends, options, random):
            answer.append(token)
            streamer.put(np.array([token]))
        streamer.end()
        messages.append({"role": "assistant", "content": str(tokenizer.decode(answer))})


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library")
    parser.add_argument("tokenizer", help="a folder, or a model's name on the Hugging Face Hub")
    parser.add_argument("--temperature", type=float, default=0.7, help="0 takes the likeliest")
    parser.add_argument("--top-p", type=float, default=0.9)
    parser.add_argument("--tokens", type=int, default=256, help="the most in one reply")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--simulate", action="store_true", help="run CUDA code without a GPU")
    options = parser.parse_args(arguments)
    try:
        with salicon.load(options.library, simulate=options.simulate) as model:
            chat(model, options)
    except (OSError, salicon.Error) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
