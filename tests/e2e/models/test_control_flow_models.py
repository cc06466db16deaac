"""Whole models with loops, or with sizes that depend on data. `pytest -rP` shows the errors."""

import json
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import torchvision
from huggingface_hub import hf_hub_download

import salicon
from model_zoo import tracker
from model_zoo.weights import randomise, seeded
from support import compile_model, reference_outputs, relative_error

pytestmark = pytest.mark.slow


def assert_close(label, outputs, expected):
    errors = [relative_error(*pair) for pair in zip(outputs, expected, strict=True)]
    print(f"{label}: error {max(errors):.1e}")
    assert max(errors) < 1e-4


@pytest.mark.parametrize("history", [False, True])
def test_tracker_matches_onnxruntime(target, history):
    batch = 4 if target == "cpu" else 1
    proto, inputs = tracker.build(batch, history=history), tracker.inputs(batch)
    with compile_model(proto, target) as model:
        assert_close(f"tracker on {target}", model.run(inputs), reference_outputs(proto, inputs))
        names = [node["name"] for kernel in model.report["kernels"] for node in kernel["nodes"]]
        assert names.count("update_sum") == 1, "the Scan was unrolled"


def test_tracker_keeps_no_history_that_nothing_reads():
    with compile_model(tracker.build(1), "cpu") as plain:
        needed = plain.report["arena_bytes"]
    with compile_model(tracker.build(1, history=True), "cpu", "--output", "boxes") as model:
        assert model.report["arena_bytes"] == needed


MOST_DETECTIONS = 20


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    """torchvision's SSDlite, untrained, with three classes."""
    network = torchvision.models.detection.ssdlite320_mobilenet_v3_large(
        weights_backbone=None, num_classes=4, detections_per_img=MOST_DETECTIONS, score_thresh=0.5
    )
    network.transform.fixed_size = (160, 160)
    image = torch.rand(4, 3, 160, 160, generator=seeded(1))

    class Heads(torch.nn.Sequential):
        def forward(self, images):
            return network.head(list(network.backbone(2 * images - 1).values()))

    randomise(Heads(network.backbone, network.head), image)

    class Detector(torch.nn.Module):
        """`doubt` raises the background's score, and so sets how many boxes pass."""

        def __init__(self):
            super().__init__()
            self.network = network

        def forward(self, image, doubt):
            def add_doubt(_module, _inputs, logits):
                return logits + doubt * torch.tensor([1.0, 0, 0, 0])

            with network.head.classification_head.register_forward_hook(add_doubt):
                (found,) = network([image])
            return found["boxes"], found["scores"], found["labels"]

    path = tmp_path_factory.mktemp("detector") / "model.onnx"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        arguments = (image[0], torch.tensor(0.0))
        names = {"input_names": ["image", "doubt"], "output_names": ["boxes", "scores", "labels"]}
        torch.onnx.export(Detector().eval(), arguments, path, dynamo=False, **names)
    assert "NonMaxSuppression" in onnx.printer.to_text(onnx.load(path).graph)
    return path, image[0].numpy()


def test_detector_matches_with_no_some_and_the_most_detections(detector, target):
    path, image = detector
    runs = {}
    for doubt in np.arange(0, 12, 0.25, np.float32):
        inputs = {"image": image, "doubt": np.array(doubt)}
        expected = reference_outputs(path, inputs)
        count = len(expected[1])
        kind = "no" if count == 0 else "the most" if count == MOST_DETECTIONS else "some"
        runs.setdefault(kind, (inputs, expected))
        if count == 0:
            break
    assert len(runs) == 3
    with compile_model(path, target) as model:
        for kind, (inputs, expected) in runs.items():
            assert_close(f"{kind} detections on {target}", model.run(inputs), expected)


VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def test_piper_speaks_and_matches_without_noise(target):
    path, settings = (hf_hub_download("rhasspy/piper-voices", VOICE + end) for end in ("", ".json"))
    settings = json.loads(Path(settings).read_text())
    rate, ids = settings["audio"]["sample_rate"], settings["phoneme_id_map"]

    def saying(phonemes, noise):
        spaced = [number for sign in f"^{phonemes}$" for number in (*ids[sign], *ids["_"])]
        scales = np.float32([0.667 * noise, 1, 0.333 * noise])
        return {
            "input": np.array([spaced]),
            "input_lengths": np.array([len(spaced)]),
            "scales": scales,
        }

    # The voice decides how many frames of 256 samples it takes, so that is bounded by name.
    flags = [
        "--dim",
        "batch_size=1",
        "--dim",
        "phonemes=1..128",
        "--dim",
        "/ReduceMax_output_0=1..400",
    ]
    phonemes = "h\u0259l\u02c8o\u028a" + (" w\u02c8\u025c\u02d0ld." if target == "cpu" else "")
    with compile_model(Path(path), target, *flags) as model:
        quiet = saying(phonemes, noise=0)
        assert_close(f"Piper on {target}", model.run(quiet), reference_outputs(Path(path), quiet))
        (sound,) = model.run(saying(phonemes, noise=1))
        assert 0.3 < sound.size / rate < 2.5
        assert 0.02 < sound.std() < 0.5
        with pytest.raises(salicon.Error, match="ReduceMax_output_0"):
            model.run(quiet | {"scales": np.float32([0, 50, 0])})
