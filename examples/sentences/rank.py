"""Compiles the published all-MiniLM-L6-v2 file, and ranks sentences by likeness to a query."""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import salicon

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MOST_SENTENCES, MOST_TOKENS = 32, 512

QUERY = "How do I make my program run faster?"
SENTENCES = [
    "The marathon runner set a new personal best in Berlin.",
    "Simmer the onions until they are soft and golden.",
    "Profile the code first, then optimise the loops that take the most time.",
    "Tonight's television schedule has changed.",
    "A compiler translates source code into machine instructions.",
]


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query", nargs="?", default=QUERY)
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    parser.add_argument("--file", default="model.onnx", help="or model_quantized.onnx")
    parser.add_argument("--target", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--simulate", action="store_true", help="run CUDA code without a GPU")
    return parser.parse_args(arguments)


def tokenise(sentences: Sequence[str]) -> dict[str, NDArray[np.int64]]:
    """The model's inputs, padded to the longest sentence."""
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(MOST_TOKENS)
    rows = tokenizer.encode_batch(list(sentences))
    return {
        "input_ids": np.array([row.ids for row in rows], np.int64),
        "attention_mask": np.array([row.attention_mask for row in rows], np.int64),
        "token_type_ids": np.array([row.type_ids for row in rows], np.int64),
    }


def embed(model: salicon.Model, sentences: Sequence[str]) -> NDArray[np.float64]:
    """A unit vector for each sentence: the direction of the sum of its tokens' vectors."""
    sums = []
    for first in range(0, len(sentences), MOST_SENTENCES):
        inputs = tokenise(sentences[first : first + MOST_SENTENCES])
        (tokens,) = model.run(inputs)
        sums.append(np.einsum("stv,st->sv", tokens, inputs["attention_mask"]))
    vectors: NDArray[np.float64] = np.concatenate(sums)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors


def rank(model: salicon.Model, query: str, sentences: Sequence[str]) -> list[tuple[float, str]]:
    """Each sentence with its cosine to the query, the likest first."""
    cosines = embed(model, sentences) @ embed(model, [query])[0]
    return sorted(zip(cosines.tolist(), sentences, strict=True), reverse=True)


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse(arguments)
    dims = {"batch_size": (1, MOST_SENTENCES), "sequence_length": (1, MOST_TOKENS)}
    try:
        model_file = hf_hub_download(REPOSITORY, f"onnx/{options.file}")
        with tempfile.TemporaryDirectory() as folder:
            library = Path(folder, "libminilm.so")
            salicon.compile(model_file, library, target=options.target, dims=dims, verbose=True)
            with salicon.load(library, simulate=options.simulate) as model:
                ranking = rank(model, options.query, options.sentences)
    except (OSError, salicon.Error) as error:
        sys.exit(f"error: {error}")
    for cosine, sentence in ranking:
        print(f"{cosine:6.3f}  {sentence}")


if __name__ == "__main__":
    main()
