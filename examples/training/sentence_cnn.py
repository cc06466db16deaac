"""Trains Kim's sentence CNN to tell praise from blame, in sentences that a small grammar makes.

A "not" turns a verdict round, so that no single word gives the answer.
"""

import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

import salicon

BATCH, TOKENS, WIDTH, STEPS = 50, 16, 300, 300
VERDICTS = [["dull", "flat", "clumsy", "tired"], ["fine", "moving", "clever", "fresh"]]
FILLERS = ["the", "film", "plot", "cast", "was", "is", "and", "this", "we", "saw", "it", "today"]
WORDS = ["not", *VERDICTS[0], *VERDICTS[1], *FILLERS]


class SentenceCNN(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(len(WORDS), WIDTH)
        nn.init.uniform_(self.words.weight, -0.25, 0.25)
        self.windows = nn.ModuleList(nn.Conv2d(1, 100, (size, WIDTH)) for size in (3, 4, 5))
        self.dropout = nn.Dropout(0.5)
        self.dense = nn.Linear(300, 2)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.words(tokens).unsqueeze(1)
        features = [window(x).relu().amax((2, 3)) for window in self.windows]
        scores: Tensor = self.dense(self.dropout(torch.cat(features, dim=1)))
        return scores


def draw_batch(random: np.random.Generator) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    tokens = random.integers(len(WORDS) - len(FILLERS), len(WORDS), (BATCH, TOKENS))
    praises, negated = random.integers(2, size=(2, BATCH))
    for row, place in enumerate(random.integers(1, TOKENS, BATCH)):
        tokens[row, place] = WORDS.index(random.choice(VERDICTS[praises[row]]))
        if negated[row]:
            tokens[row, place - 1] = WORDS.index("not")
    return tokens, praises ^ negated


def build(folder: Path) -> Path:
    path, library = folder / "sentences.onnx", folder / "libsentences.so"
    torch.manual_seed(0)
    warnings.simplefilter("ignore")  # The exporter warns of its own deprecation.
    torch.onnx.export(
        SentenceCNN(),
        (torch.zeros(BATCH, TOKENS, dtype=torch.int64),),
        path,
        input_names=["tokens"],
        dynamo=False,
        do_constant_folding=False,
        training=torch.onnx.TrainingMode.TRAINING,  # Keeps the dropout.
    )
    step = ["--loss=cross-entropy", "--train=adadelta:rho=0.95", "--max-norm=dense.weight=3"]
    trained = "--trainable=windows.*,dense.*"
    subprocess.run(["saliconc", path, "-o", library, *step, trained, "--entry=eval"], check=True)
    return library


def main() -> None:
    random = np.random.default_rng(0)
    held_out = [draw_batch(random) for _ in range(10)]
    with tempfile.TemporaryDirectory() as folder, salicon.load(build(Path(folder))) as model:
        for step in range(STEPS + 1):
            if step % 50 == 0:
                right = [
                    model.run({"tokens": tokens}, entry="eval")[0].argmax(axis=1) == labels
                    for tokens, labels in held_out
                ]
                print(f"step {step:3}: held-out accuracy {np.mean(right):.1%}")
            tokens, labels = draw_batch(random)
            model.run({"tokens": tokens, "target": labels})


if __name__ == "__main__":
    main()
