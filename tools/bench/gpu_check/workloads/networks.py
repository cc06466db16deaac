"""Hugging Face's architectures with seeded weights, at their real sizes or for a dry run."""

import copy
import itertools
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional

from model_zoo.weights import normalised_images, randomise, seeded

Inputs = dict[str, Tensor]

_SMALL_ENCODER = {
    "hidden_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 128,
}
SMALL_VOCABULARY = 200


def _build(head: str, kind: str, **sizes: Any) -> Any:
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **sizes)
    return getattr(transformers, head).from_config(config).eval()


class Classifier(nn.Module):
    def __init__(self, kind: str, small: bool, **sizes: Any) -> None:
        super().__init__()
        self.side = 32 if small else 224
        self.network = _build("AutoModelForImageClassification", kind, num_labels=1000, **sizes)
        randomise(self, normalised_images(4, self.side, seed=1)["image"])

    def inputs(self, batch: int) -> Inputs:
        return normalised_images(batch, self.side)

    def forward(self, image: Tensor) -> Tensor:
        logits: Tensor = self.network(image).logits
        return logits


def resnet(small: bool, depth: int = 50) -> Classifier:
    sizes: dict[str, Any] = {}
    if depth == 18:
        sizes = {"layer_type": "basic", "depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512]}
    if small:
        sizes |= {"embedding_size": 16, "depths": [1, 1], "hidden_sizes": [32, 64]}
    classifier = Classifier("resnet", small, **sizes)
    # As in a trained network, a block adds little to its input. Otherwise each would amplify the
    # rounding before it, and no limit on the error could be tight.
    for stage in classifier.network.resnet.encoder.stages:
        for block in stage.layers:
            block.layer[-1].normalization.weight.data *= 0.25
    classifier.train()
    with torch.no_grad():
        classifier(normalised_images(4, classifier.side, seed=1)["image"])
    return classifier.eval()


def vit(small: bool) -> Classifier:
    sizes = _SMALL_ENCODER | {"image_size": 32, "patch_size": 8} if small else {}
    return Classifier("vit", small, **sizes)


class Bert(nn.Module):
    def __init__(self, small: bool) -> None:
        super().__init__()
        sizes = _SMALL_ENCODER | {"vocab_size": SMALL_VOCABULARY} if small else {}
        self.length = 24 if small else 128
        self.network = _build("AutoModel", "bert", **sizes)
        self.network.pooler = None

    def inputs(self, batch: int) -> Inputs:
        shape = batch, self.length
        tokens = torch.randint(self.network.config.vocab_size, shape, generator=seeded(0))
        mask = (torch.arange(self.length) < self.length - 8).long().repeat(batch, 1)
        return {"tokens": tokens, "mask": mask}

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        # Given two axes, transformers would read the mask on the host, which no graph can do.
        states: Tensor = self.network(tokens, attention_mask=mask[:, None, None, :] != 0)[0]
        return states


def gpt2(small: bool) -> Any:
    sizes = {"n_embd": 64, "n_layer": 2, "n_head": 2, "vocab_size": SMALL_VOCABULARY}
    tokens = {"bos_token_id": 0, "eos_token_id": 0}
    return _build("AutoModelForCausalLM", "gpt2", **(sizes | tokens if small else {}))


class GrowingDecoder(nn.Module):
    """GPT-2 as it is exported: it takes the cache, and returns a longer one."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, tokens: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        cache = transformers.DynamicCache()
        for index, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, index)
        logits = self.network(tokens, past_key_values=cache, logits_to_keep=1).logits
        return logits, *(each for keys, values, *_ in cache for each in (keys, values))


class StaticDecoder(nn.Module):
    """The same as PyTorch runs it best: nothing changes shape, so a step can be a CUDA graph."""

    def __init__(self, network: Any, batch: int, capacity: int) -> None:
        super().__init__()
        self.network, config = network, network.config
        shape = batch, config.n_head, capacity, config.n_embd // config.n_head
        self.caches = nn.ParameterList(torch.zeros(shape) for _ in range(2 * config.n_layer))
        self.slots = nn.Buffer(torch.arange(capacity))
        self.length = nn.Buffer(torch.tensor(0))

    def forward(self, tokens: Tensor) -> Tensor:
        body, (batch, count) = self.network.transformer, tokens.shape
        positions = self.length + self.slots[:count]
        visible = self.slots <= positions[:, None]
        x = body.wte(tokens) + body.wpe(positions)
        for index, block in enumerate(body.h):
            keys, values = self.caches[2 * index], self.caches[2 * index + 1]
            projected = block.attn.c_attn(block.ln_1(x)).view(batch, count, 3, keys.shape[1], -1)
            query, key, value = projected.permute(2, 0, 3, 1, 4)
            keys.index_copy_(2, positions, key)
            values.index_copy_(2, positions, value)
            mixed = functional.scaled_dot_product_attention(query, keys, values, visible)
            x = x + block.attn.c_proj(mixed.transpose(1, 2).reshape(x.shape))
            hidden = functional.gelu(block.mlp.c_fc(block.ln_2(x)), approximate="tanh")
            x = x + block.mlp.c_proj(hidden)
        self.length.add_(count)
        logits: Tensor = self.network.lm_head(body.ln_f(x[:, -1:]))
        return logits


def fold_batch_norms(network: nn.Module) -> nn.Module:
    """A copy in which each one that follows a convolution is part of it."""
    folded = copy.deepcopy(network).eval()
    for parent in list(folded.modules()):
        for (first, conv), (second, norm) in itertools.pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, first, nn.utils.fusion.fuse_conv_bn_eval(conv, norm))
                setattr(parent, second, nn.Identity())
    return folded


def export(
    network: nn.Module,
    inputs: Inputs,
    path: Path,
    open_axes: Mapping[str, Mapping[int, str]] | None = None,
    outputs: Sequence[str] = ("output",),
) -> Path:
    """The batch is open, so that tracing is as quick for 32 as for 1."""
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network.eval(),
            tuple(inputs.values()),
            path,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes={name: {0: "batch", **(open_axes or {}).get(name, {})} for name in inputs},
            opset_version=18,
            dynamo=False,
            do_constant_folding=False,
        )
    return path
