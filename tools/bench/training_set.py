"""The training steps that are measured, as flags for saliconc and as PyTorch's own loop."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import torchvision
from torch import Tensor, nn, optim
from torch.nn import functional

from bench.engines import Inputs, Run
from model_zoo import fine_tuning, models, networks, tracker
from model_zoo.tracker_network import Tracker


@dataclass(frozen=True)
class Step:
    network: Callable[[], nn.Module]
    # The network's own, and then "target".
    inputs: Callable[[], Inputs]
    flags: tuple[str, ...]
    loss: Callable[[Tensor, Tensor], Tensor]
    optimiser: Callable[[list[nn.Parameter]], optim.Optimizer]
    before_update: Callable[[list[nn.Parameter]], object] = lambda weights: None
    after_update: Callable[[Any], None] = lambda network: None
    # Where the exporter cannot write it.
    model: Callable[[], onnx.ModelProto] | None = None
    # A transformer is exported with open shapes, and is timed beside torch.compile too.
    is_transformer: bool = False

    def build(self) -> nn.Module:
        torch.manual_seed(0)
        return self.network()

    def export(self, folder: Path, inputs: Inputs) -> Path:
        path = folder / "model.onnx"
        if self.model:
            onnx.save(self.model(), path)
            return path
        if self.is_transformer:
            return fine_tuning.export_open(self.build(), path)
        *given, _ = map(torch.from_numpy, inputs.values())
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            options: dict[str, Any] = {"dynamo": False, "do_constant_folding": False}
            names = list(inputs)[:-1]
            torch.onnx.export(self.build().eval(), tuple(given), path, input_names=names, **options)
        return path

    def peers(self) -> tuple[str, ...]:
        return ("eager", "torch.compile") if self.is_transformer else ("eager",)

    def load(self, peer: str, inputs: Inputs, threads: int) -> Run:
        torch.set_num_threads(threads)
        network = self.build().train()
        weights = [each for each in network.parameters() if each.requires_grad]
        optimiser = self.optimiser(weights)
        *given, target = map(torch.from_numpy, inputs.values())

        def forward() -> Tensor:
            return self.loss(network(*given), target)

        loss_of_batch = forward if peer == "eager" else torch.compile(forward)

        def run() -> float:
            optimiser.zero_grad()
            loss = loss_of_batch()
            loss.backward()
            self.before_update(weights)
            optimiser.step()
            self.after_update(network)
            return loss.item()

        return run


def _classified(workload: str, batch: int, classes: int) -> Inputs:
    given = models.WORKLOADS[workload].inputs(batch)
    labels = np.random.default_rng(0).integers(classes, size=batch)
    return {name: each.numpy() for name, each in given.items()} | {"target": labels}


def _sentence_network() -> nn.Module:
    network = networks.SentenceClassifier()
    network.words.requires_grad_(False)
    return network


def _cap_dense(network: networks.SentenceClassifier) -> None:
    network.dense.weight.data.renorm_(2, 0, 3)


def _tracker_inputs(batch: int) -> Inputs:
    inputs = tracker.inputs(batch)
    return inputs | {"target": np.repeat(inputs["start"][:, None], tracker.STEPS, axis=1)}


def _fine_tuning(network: Callable[[], nn.Module], batch: int, tokens: int, lora: bool) -> Step:
    def inputs() -> Inputs:
        given = fine_tuning.padded_tokens(batch, tokens, 30000)
        classifies = network is fine_tuning.distilbert
        target = np.arange(batch) % 2 if classifies else fine_tuning.next_tokens(given)
        return given | {"target": target}

    flags = [f"--dim=batch=1..{batch}", f"--dim=tokens=1..{tokens}", "--loss=cross-entropy"]
    flags += ["--train=adamw:lr=1e-5", "--loss-only", *(["--trainable=*lora_*"] if lora else [])]
    return Step(
        lambda: fine_tuning.Logits(fine_tuning.with_lora(network()) if lora else network()),
        inputs,
        tuple(flags),
        lambda logits, target: functional.cross_entropy(logits.flatten(0, -2), target.flatten()),
        partial(optim.AdamW, lr=1e-5, fused=True),
        is_transformer=True,
    )


STEPS = {
    "distilbert": _fine_tuning(fine_tuning.distilbert, 8, 64, lora=False),
    "distilbert_lora": _fine_tuning(fine_tuning.distilbert, 8, 64, lora=True),
    "llama": _fine_tuning(fine_tuning.llama, 2, 256, lora=False),
    "llama_lora": _fine_tuning(fine_tuning.llama, 2, 256, lora=True),
    "resnet18": Step(
        torchvision.models.resnet18,
        partial(_classified, "resnet18_untrained", 32, 1000),
        ("--loss=cross-entropy", "--train=sgd:momentum=0.9", "--mode=train"),
        functional.cross_entropy,
        partial(optim.SGD, momentum=0.9),
    ),
    "sentence": Step(
        _sentence_network,
        partial(_classified, "sentence", 50, 2),
        (
            "--loss=cross-entropy",
            "--train=adadelta:rho=0.95",
            "--trainable=convolutions.*,dense.*",
            "--max-norm=dense.weight=3",
        ),
        lambda chances, target: functional.nll_loss(chances.log(), target),
        partial(optim.Adadelta, rho=0.95),
        after_update=_cap_dense,
    ),
    "tracker": Step(
        Tracker,
        partial(_tracker_inputs, 32),
        ("--loss=mse", "--train=rmsprop:lr=1e-5,alpha=0.9,eps=1e-6", "--clip-norm=1"),
        functional.mse_loss,
        partial(optim.RMSprop, lr=1e-5, alpha=0.9, eps=1e-6),
        before_update=partial(nn.utils.clip_grad_norm_, max_norm=1),
        model=partial(tracker.build, 32),
    ),
}
