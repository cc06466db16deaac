"""Pretrained transformers on real text and photographs, against PyTorch."""

import numpy as np
import pytest
import skimage.data
import torch
import transformers

from e2e.exports import Network, export
from model_zoo.models import PRECISIONS
from support import compile_model

pytestmark = pytest.mark.slow

LIMITS = {"fp32": 1e-4, "fp16": 1e-2}


def bert():
    name = "google-bert/bert-base-uncased"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    texts = (
        [
            "The capital of France is [MASK].",
            "A compiler turns a program into instructions to run.",
        ],
        ["She sells sea shells by the sea shore. " * 12],
    )
    samples = [dict(tokenizer(each, padding=True, return_tensors="pt")) for each in texts]
    axes = {name: {0: "batch", 1: "tokens"} for name in samples[0]}
    module = transformers.AutoModel.from_pretrained(name)
    return Network(module, samples, axes, ("last_hidden_state", "pooler_output"))


def vit():
    name = "google/vit-base-patch16-224"
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    sample = dict(processor(skimage.data.coffee(), return_tensors="pt"))
    module = transformers.AutoModelForImageClassification.from_pretrained(name)
    return Network(module, [sample], outputs=("logits",))


def detr():
    name = "facebook/detr-resnet-50"
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    samples = []
    for photograph, side in [(skimage.data.coffee(), 160), (skimage.data.astronaut(), 500)]:
        size = {"shortest_edge": side, "longest_edge": 800}
        samples.append(dict(processor(photograph, size=size, return_tensors="pt")))
    axes = {"pixel_values": {2: "height", 3: "width"}, "pixel_mask": {1: "height", 2: "width"}}
    module = transformers.AutoModelForObjectDetection.from_pretrained(name)
    return Network(module, samples, axes, ("logits", "pred_boxes"))


def whisper_and_sound():
    """The sound is a rising tone that swells and fades."""
    name, seconds = "openai/whisper-tiny", np.arange(5 * 16000) / 16000
    sound = np.sin(2 * np.pi * (200 + 150 * seconds) * seconds) * np.sin(7 * seconds) ** 2
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
    features = extractor(sound, sampling_rate=16000, return_tensors="pt").input_features
    return transformers.WhisperForConditionalGeneration.from_pretrained(name), features


def whisper_encoder():
    whisper, features = whisper_and_sound()
    sample = {"input_features": features}
    return Network(whisper.model.encoder, [sample], outputs=("last_hidden_state",))


def whisper_decoder():
    whisper, features = whisper_and_sound()
    whisper.config.use_cache = False
    whisper.register_forward_pre_hook(
        lambda _, args, named: (args, named | {"encoder_outputs": (named["encoder_outputs"],)}),
        with_kwargs=True,
    )
    heard = whisper.model.encoder(features).last_hidden_state.detach()
    # The start of an English transcript without timestamps, and then some words.
    tokens = torch.tensor([[50258, 50259, 50359, 50363, 440, 1702, 6292, 283, 5230]])
    samples = [{"decoder_input_ids": tokens[:, :n], "encoder_outputs": heard} for n in (9, 1)]
    return Network(whisper, samples, {"decoder_input_ids": {1: "tokens"}}, ("logits",))


# Each one's exporter and bounds.
MODELS = {
    bert: ("torchscript", "batch=1..8", "tokens=1..512"),
    vit: ("dynamo",),
    detr: ("torchscript", "height=64..800", "width=64..800"),
    whisper_encoder: ("torchscript",),
    whisper_decoder: ("dynamo", "tokens=1..448"),
}


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("recipe", MODELS)
def test_model_matches_pytorch(recipe, precision, target):
    exporter, *bounds = MODELS[recipe]
    exported = export(recipe, exporter)
    flags = ["--precision", PRECISIONS[precision], *(f"--dim={bound}" for bound in bounds)]
    with compile_model(exported.path, target, *flags) as model:
        error = exported.error_of(model.run, slice(1 if model.simulator else None))
    print(f"{recipe.__name__} on {target} in {precision}: error {error:.1e}")
    assert error < LIMITS[precision]
