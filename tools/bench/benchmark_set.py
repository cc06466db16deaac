"""The models that the CPU benchmark times. Their weights are seeded, so nothing is downloaded."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import onnx
import timm
import torch
from torch import Tensor, nn

from bench.engines import Inputs
from model_zoo import models, tracker
from model_zoo.weights import seeded

SEQUENCE = 128
MINILM_SIZES = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
# Those of SmolLM2-135M.
LLAMA_SIZES = {
    "hidden_size": 576,
    "num_hidden_layers": 30,
    "intermediate_size": 1536,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "vocab_size": 49152,
}


@dataclass(frozen=True)
class Benchmark:
    """`write` saves the model for a batch size, and returns inputs for it."""

    write: Callable[[Path, int], Inputs]
    batch: int = 1
    limit: float = 1e-4
    workload: models.Workload | None = None


def _exported(workload: models.Workload, batch: int = 1) -> Benchmark:
    def write(path: Path, size: int) -> Inputs:
        return models.export(workload, path, batch=size).inputs

    return Benchmark(write, batch, workload.fp32_limit, workload)


class TextModel(nn.Module):
    """A Hugging Face architecture that returns only its first output."""

    def __init__(self, kind: str, head: str, **sizes: int) -> None:
        import transformers

        super().__init__()
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(kind, use_cache=False, **sizes)
        self.network = getattr(transformers, head).from_config(config)

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        output: Tensor = self.network(input_ids=tokens, attention_mask=mask)[0]
        return output


def _text(kind: str, head: str = "AutoModel", **sizes: int) -> Benchmark:
    def inputs(batch: int) -> dict[str, Tensor]:
        tokens = torch.randint(30_000, (batch, SEQUENCE), generator=seeded(0))
        mask = (torch.arange(SEQUENCE) < SEQUENCE - 8).long().repeat(batch, 1)
        return {"tokens": tokens, "mask": mask}

    return _exported(models.Workload(partial(TextModel, kind, head, **sizes), inputs))


class WhisperEncoder(nn.Module):
    """That of Whisper tiny, which is the configuration's default, for 30 seconds of sound."""

    def __init__(self) -> None:
        from transformers.models.whisper import configuration_whisper, modeling_whisper

        super().__init__()
        torch.manual_seed(0)
        self.network = modeling_whisper.WhisperEncoder(configuration_whisper.WhisperConfig())

    def forward(self, features: Tensor) -> Tensor:
        output: Tensor = self.network(features)[0]
        return output


def _sound(batch: int) -> dict[str, Tensor]:
    return {"features": torch.randn(batch, 80, 3000, generator=seeded(0))}


def _image(name: str) -> Benchmark:
    return _exported(models.untrained(partial(timm.create_model, name)))


def _write_tracker(path: Path, batch: int) -> Inputs:
    onnx.save(tracker.build(batch), path)
    return tracker.inputs(batch)


BENCHMARK_SET = {
    "resnet50": _exported(models.WORKLOADS["resnet50_untrained"]),
    "mobilenet_v2": _exported(models.WORKLOADS["mobilenet_v2"]),
    "vit": _image("vit_base_patch16_224"),
    "bert": _text("bert"),
    "minilm": _text("bert", "AutoModel", **MINILM_SIZES),
    "gpt2": _text("gpt2", "AutoModelForCausalLM"),
    "salgan": _exported(models.WORKLOADS["generator"]),
    "tracker": Benchmark(_write_tracker),
    "sentence": _exported(models.WORKLOADS["sentence"], batch=50),
}

# Not tuned on. They show whether a gain is general.
OTHERS = {
    "discriminator": _exported(models.WORKLOADS["discriminator"]),
    "resnet18": _exported(models.WORKLOADS["resnet18_untrained"]),
    "densenet": _image("densenet121"),
    "efficientnet": _image("efficientnet_b0"),
    "convnext": _image("convnext_tiny"),
    "swin": _image("swin_tiny_patch4_window7_224"),
    "whisper": _exported(models.Workload(WhisperEncoder, _sound)),
    "llama": _text("llama", "AutoModelForCausalLM", **LLAMA_SIZES),
}

BENCHMARKS = BENCHMARK_SET | OTHERS


def prepare(name: str, batch: int | None, exports: Path) -> tuple[Path, Inputs]:
    """Exports a model, unless the folder has it, and returns its file and inputs for it."""
    benchmark = BENCHMARKS[name]
    size = batch or benchmark.batch
    folder = exports / f"{name}-{size}"
    path, saved = folder / "model.onnx", folder / "inputs.pickle"
    if not saved.exists():
        folder.mkdir(parents=True, exist_ok=True)
        saved.write_bytes(pickle.dumps(benchmark.write(path, size)))
    return path, pickle.loads(saved.read_bytes())
