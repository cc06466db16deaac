"""all-MiniLM-L6-v2 as it is published, and as onnxruntime's own tools rewrite it."""

import runpy
from pathlib import Path

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download

from e2e.exports import cached
from support import compile_model, reference_outputs, relative_error

pytestmark = pytest.mark.slow

EXAMPLE = runpy.run_path(str(Path(__file__).resolve().parents[3] / "examples/sentences/rank.py"))
BOUNDS = ("--dim", "batch_size=1..32", "--dim", "sequence_length=1..512")


def published(name="model.onnx"):
    return Path(hf_hub_download(EXAMPLE["REPOSITORY"], f"onnx/{name}"))


def fused(path):
    from onnxruntime.transformers.optimizer import optimize_model

    model = optimize_model(str(published()), "bert", num_heads=12, hidden_size=384, opt_level=0)
    counts = model.get_fused_operator_statistics()
    assert all(counts[name] for name in ("Attention", "BiasGelu", "SkipLayerNormalization"))
    model.save_model_to_file(str(path))


def half(path):
    from onnxruntime.transformers.onnx_model import OnnxModel

    model = OnnxModel(onnx.load(published()))
    model.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=True)
    model.save_model_to_file(str(path))


def four_bit(path):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(onnx.load(published()), block_size=32)
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))


def random_inputs(batch, tokens):
    random = np.random.default_rng(0)
    mask = np.arange(tokens) <= random.integers(tokens // 2, tokens, (batch, 1))
    words = random.integers(1000, 20000, mask.shape) * mask
    return {"input_ids": words, "attention_mask": mask * 1, "token_type_ids": words % 2}


def error_of(model, reference, inputs):
    return relative_error(model.run(inputs)[0], reference_outputs(reference, inputs)[0])


def check(model, path, label, error, limit):
    sentences, weights = EXAMPLE["SENTENCES"], model.report["weights_bytes"]
    print(f"MiniLM {label} on {model.target}: error {error:.1e}, {weights / 2**20:.1f} MiB")
    assert error < limit
    assert weights < 1.02 * path.stat().st_size
    ranking = EXAMPLE["rank"](model, EXAMPLE["QUERY"], sentences)
    assert [sentence for _, sentence in ranking[:2]] == [sentences[2], sentences[4]]


def test_one_library_serves_every_size_of_the_published_file(target):
    with compile_model(published(), target, *BOUNDS) as model:
        sizes = [(1, 1), (32, 3), (1, 512)] + ([] if model.simulator else [(32, 512)])
        error = max(error_of(model, published(), random_inputs(*size)) for size in sizes)
        check(model, published(), "as published", error, 1e-4)


def test_published_int8_file(target):
    """One last bit can decide a rounding to 8 bits, and later layers amplify that step. So long
    inputs can only be as near the float model as onnxruntime is. Most short ones match closely."""
    path = published("model_quantized.onnx")
    with compile_model(path, target, *BOUNDS) as model:
        errors = [error_of(model, path, random_inputs(1, tokens)) for tokens in range(1, 6)]
        check(model, path, "int8 as published", np.median(errors), 1e-4)
        inputs = random_inputs(3, 40)
        (exact,), (theirs,) = (reference_outputs(each, inputs) for each in (published(), path))
        assert error_of(model, published(), inputs) < 1.2 * relative_error(theirs, exact)


@pytest.mark.parametrize(("rewrite", "limit"), [(fused, 1e-4), (half, 1e-2), (four_bit, 1e-4)])
def test_rewritten_file(rewrite, limit, target):
    path = cached(rewrite, lambda folder: rewrite(folder / "model.onnx"), "minilm") / "model.onnx"
    reference = path if rewrite is four_bit else published()
    with compile_model(path, target, *BOUNDS) as model:
        error = error_of(model, reference, EXAMPLE["tokenise"](EXAMPLE["SENTENCES"]))
        check(model, path, rewrite.__name__, error, limit)


def test_example_prints_the_likest_sentence_first(capsys):
    EXAMPLE["main"](["A dog barks.", "Taxes are due.", "The puppy is noisy.", "--target", "cpu"])
    assert capsys.readouterr().out.splitlines()[0].endswith("  The puppy is noisy.")
