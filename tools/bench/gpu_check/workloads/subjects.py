"""Builds each of the `cases`: its ONNX file, its flags and its PyTorch peer."""

import copy
import dataclasses
from pathlib import Path
from typing import Any

import onnxruntime
import torch
from torch import Tensor
from torch.nn import functional

from bench import quantised
from bench.gpu_check.engines.comparison import Subject
from bench.gpu_check.engines.pytorch import Mode, Peer
from bench.gpu_check.workloads import int4, networks
from bench.gpu_check.workloads.cases import REFERENCE_MODELS, Case
from bench.gpu_check.workloads.networks import Inputs
from bench.measure import relative_error
from model_zoo.weights import seeded

LIMITS = {"fp32": 1e-4, "tf32": 1e-2, "fp16": 1e-2, "bf16": 5e-2}
# Two steps then lower the loss by several times its limit, so a wrong update shows.
RATE_FOR_EACH_SAMPLE, MOMENTUM, LOSS_LIMIT = 1e-3, 0.9, 2e-2


def _flags(case: Case) -> list[str]:
    return [] if case.precision == "fp32" else [f"--precision={case.precision}"]


def _arrays(inputs: Inputs) -> dict[str, Any]:
    return {name: tensor.numpy() for name, tensor in inputs.items()}


def _layout(mode: Mode) -> torch.memory_format:
    """Tensor cores want channels last."""
    return torch.contiguous_format if mode.precision == "fp32" else torch.channels_last


def _inference(case: Case, path: Path, network: Any, draw: Any, **export: Any) -> Subject:
    """Both sides take and return fp32, so the conversions are in their times."""
    inputs = draw(case.batch)

    def peer(mode: Mode) -> Peer:
        folded: Any = networks.fold_batch_norms(network).requires_grad_(False)
        folded.to(mode.device, mode.dtype, memory_format=_layout(mode))
        given = [tensor.to(mode.device) for tensor in inputs.values()]

        def forward(*tensors: Tensor) -> Tensor:
            narrowed = (
                each.to(mode.dtype, memory_format=_layout(mode)) if each.ndim == 4 else each
                for each in tensors
            )
            output: Tensor = folded(*narrowed)
            return output.float()

        wrapped = mode.wrap(forward)
        return Peer(lambda: wrapped(*given))

    networks.export(network, draw(2), path, **export)
    flags = [*_flags(case), f"--dim=batch={case.batch}"]
    return Subject(path, flags, _arrays(inputs), peer, case.precision, LIMITS[case.precision])


def _dynamic(case: Case, path: Path, network: networks.Bert) -> Subject:
    """One library for all shapes, beside PyTorch specialised for this one."""
    axes = {name: {1: "length"} for name in ("tokens", "mask")}
    subject = _inference(case, path, network, network.inputs, open_axes=axes)
    bounds = f"--dim=batch=1..{max(case.batch, 32)}", f"--dim=length=1..{3 * network.length}"
    return dataclasses.replace(subject, flags=[*_flags(case), *bounds])


def _int8(subject: Subject) -> Subject:
    """It may be a little further from the exact result than onnxruntime's is."""
    path = subject.model.with_name("int8.onnx")
    samples = ({"image": image[None]} for image in subject.inputs["image"][:4])
    quantised.statically(subject.model, path, samples, "QDQ")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    theirs, exact = (
        onnxruntime.InferenceSession(each, options).run(None, dict(subject.inputs))[0]
        for each in (path, subject.model)
    )
    flags = [flag for flag in subject.flags if not flag.startswith("--precision")]
    limit = max(1.5 * relative_error(theirs, exact), subject.limit)
    return dataclasses.replace(subject, model=path, flags=flags, limit=limit)


def _export_decoder(network: Any, path: Path) -> None:
    config = network.config
    names = [f"{layer}.{part}" for layer in range(config.n_layer) for part in ("key", "value")]
    shape = 2, config.n_head, 5, config.n_embd // config.n_head
    past = {f"past.{name}": torch.zeros(shape) for name in names}
    networks.export(
        networks.GrowingDecoder(network),
        {"tokens": torch.zeros(2, 3, dtype=torch.int64)} | past,
        path,
        {"tokens": {1: "new"}} | {name: {2: "past"} for name in past},
        ["logits", *(f"present.{name}" for name in names)],
    )


def _decoding(case: Case, path: Path, small: bool, in_int4: bool) -> Subject:
    """A run is one token for each sequence, after a prompt. Neither side picks the next token."""
    network = networks.gpt2(small).requires_grad_(False)
    length, capacity = (8, 16) if small else (128, 160)
    tokens = torch.randint(network.config.vocab_size, (case.batch, length + 1), generator=seeded(0))
    prompt, token = tokens[:, :-1].contiguous(), tokens[:, -1:].contiguous()
    if in_int4:
        for weights in network.transformer.h.parameters():
            if weights.ndim == 2:
                weights.copy_(torch.from_numpy(int4.rounded(weights.numpy())))
    _export_decoder(network, path)
    if in_int4:
        int4.replace_gemms(path)

    def peer(mode: Mode) -> Peer:
        decoder = networks.StaticDecoder(copy.deepcopy(network), case.batch, capacity)
        decoder.requires_grad_(False).to(mode.device, mode.dtype)
        step = mode.wrap(lambda new: decoder(new).float())
        first, later = prompt.to(mode.device), token.to(mode.device)

        def rewind() -> None:
            decoder.length.zero_()
            decoder(first)

        return Peer(lambda: step(later), rewind)

    flags = [*_flags(case), f"--dim=batch={case.batch}", "--tune-for=new=1"]
    flags += [f"--dim=new=1..{length}", f"--dim=past=0..{capacity}", "--state=present.*=past.*"]
    if case.precision in ("fp16", "bf16"):
        flags += [f"--io-type={side}.*={case.precision}" for side in ("past", "present")]
    inputs, limit = {"tokens": token.numpy()}, LIMITS[case.precision]
    steps = capacity - length - 1
    return Subject(
        path, flags, inputs, peer, case.precision, limit, {"tokens": prompt.numpy()}, steps
    )


def _training(case: Case, path: Path, network: networks.Classifier) -> Subject:
    """A run is a step of SGD, and its first output is the loss."""
    rate = RATE_FOR_EACH_SAMPLE * case.batch
    inputs = network.inputs(case.batch)
    inputs["target"] = torch.randint(1000, (case.batch,), generator=seeded(0))

    def peer(mode: Mode) -> Peer:
        trained: Any = copy.deepcopy(network).train()
        trained.to(mode.device, memory_format=_layout(mode))
        initial = copy.deepcopy(trained.state_dict())
        optimizer = torch.optim.SGD(trained.parameters(), rate, MOMENTUM, fused=True)
        image, target = (tensor.to(mode.device) for tensor in inputs.values())
        is_mixed = mode.dtype != torch.float32
        loss_of = mode.wrap(
            lambda: functional.cross_entropy(
                trained(image.contiguous(memory_format=_layout(mode))), target
            )
        )

        def step() -> Tensor:
            optimizer.zero_grad()
            with torch.autocast(mode.device, mode.dtype, is_mixed, cache_enabled=False):
                loss = loss_of()
            loss.backward()
            optimizer.step()
            return loss.detach()

        def rewind() -> None:
            trained.load_state_dict(initial)
            for state in optimizer.state.values():
                state["momentum_buffer"].zero_()

        return Peer(step, rewind)

    networks.export(network, network.inputs(2), path)
    flags = [*_flags(case), f"--dim=batch={case.batch}", "--loss=cross-entropy", "--mode=train"]
    flags += [f"--train=sgd:lr={rate},momentum={MOMENTUM}"]
    return Subject(path, flags, _arrays(inputs), peer, case.precision, LOSS_LIMIT)


def _reference_model(case: Case, path: Path) -> Subject:
    from model_zoo.models import WORKLOADS

    workload = WORKLOADS[case.model]
    subject = _inference(case, path, workload.build().eval(), workload.inputs)
    limit = workload.limit("fp32" if case.precision == "fp32" else "fp16")
    return dataclasses.replace(subject, limit=max(limit, subject.limit))


def build(case: Case, folder: Path, small: bool) -> Subject:
    path = folder / "model.onnx"
    if case.model in REFERENCE_MODELS:
        return _reference_model(case, path)
    if small:
        case = dataclasses.replace(case, batch=min(case.batch, 3))
    family, *variant = case.model.split("_")
    if family == "gpt2":
        return _decoding(case, path, small, "int4" in variant)
    if "training" in variant:
        return _training(case, path, networks.resnet(small, depth=18))
    if "dynamic" in variant:
        return _dynamic(case, path, networks.Bert(small))
    kinds: dict[str, Any] = {
        "resnet50": networks.resnet,
        "vit": networks.vit,
        "bert": networks.Bert,
    }
    network = kinds[family](small)
    subject = _inference(case, path, network, network.inputs)
    if "cudnn" in variant:
        return dataclasses.replace(subject, flags=[*subject.flags, "--cudnn"])
    return _int8(subject) if "int8" in variant else subject
