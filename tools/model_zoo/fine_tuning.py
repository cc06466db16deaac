"""The transformers whose fine-tuning is measured, with seeded weights and no dropout."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch import Tensor, nn

LORA_RANK = 8


class Logits(nn.Module):
    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        logits: Tensor = self.net(input_ids=input_ids, attention_mask=attention_mask).logits
        return logits


def distilbert(**sizes: int) -> Any:
    settings: dict[str, Any] = {"dropout": 0.0, "attention_dropout": 0.0, **sizes}
    config = transformers.DistilBertConfig(seq_classif_dropout=0.0, **settings)
    return transformers.DistilBertForSequenceClassification(config)


def llama(**sizes: int) -> Any:
    """By default it has 40 million weights."""
    settings: dict[str, Any] = {
        "hidden_size": 512,
        "intermediate_size": 1408,
        "num_hidden_layers": 8,
        "num_attention_heads": 8,
        "num_key_value_heads": 4,
        "vocab_size": 32000,
    }
    settings |= sizes
    config = transformers.LlamaConfig(tie_word_embeddings=True, use_cache=False, **settings)
    return transformers.LlamaForCausalLM(config)


def with_lora(network: Any) -> Any:
    """Adapters on the queries and the values, as peft places them by default."""
    import peft

    targets = r".*\.(q_lin|v_lin|q_proj|v_proj)"
    config = peft.LoraConfig(r=LORA_RANK, lora_alpha=2 * LORA_RANK, target_modules=targets)
    return peft.inject_adapter_in_model(config, network)


def padded_tokens(batch: int, tokens: int, words: int) -> dict[str, NDArray[np.int64]]:
    """Each row is a token shorter than the one before."""
    mask = (np.arange(tokens) < tokens - np.arange(batch)[:, None]).astype(np.int64)
    ids = np.random.default_rng(0).integers(1, words, size=(batch, tokens))
    return {"input_ids": ids, "attention_mask": mask}


def next_tokens(inputs: dict[str, NDArray[np.int64]]) -> NDArray[np.int64]:
    """A language model's targets, with -100 where no token follows."""
    target = np.where(inputs["attention_mask"] == 1, inputs["input_ids"], -100)
    return np.pad(target[:, 1:], [(0, 0), (0, 1)], constant_values=-100)


def export_open(network: nn.Module, path: Path) -> Path:
    """With the dimensions `batch` and `tokens`."""
    sample = tuple(map(torch.from_numpy, padded_tokens(3, 7, 10).values()))
    axes = {0: "batch", 1: "tokens"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        options: dict[str, Any] = {"optimize": False, "verbose": False, "output_names": ["logits"]}
        torch.onnx.export(network.eval(), sample, path, dynamic_shapes=(axes, axes), **options)
    return path
