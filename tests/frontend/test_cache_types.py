"""`--cache`."""

import pytest

from support import compile_model, relative_error
from support.tiny_decoder import TinyDecoder, logits_by_steps, random_tokens


@pytest.mark.parametrize(
    ("kind", "size", "bytes_of_a_row", "limit"),
    [
        ("fp16", 16, 32, 2e-3),
        ("bf16", 16, 32, 2e-2),
        ("int8", 16, 20, 2e-2),
        ("int8", 64, 72, 2e-2),
    ],
)
def test_a_narrow_cache_is_small_and_near_the_model(target, kind, size, bytes_of_a_row, limit):
    tiny, tokens = TinyDecoder(layers=1, size=size), random_tokens(40)
    model = compile_model(tiny.model(), target, "--decoder=256", f"--cache={kind}")
    assert (
        1e-5 < relative_error(logits_by_steps(model, tokens, 36), tiny.logits(tokens)[35:]) < limit
    )
    cache = 2 * tiny.shared * 256 * bytes_of_a_row
    assert cache <= model.report["state_bytes"] <= cache + 2048


def test_no_run_copies_the_cache_to_widen_it(target):
    flags = "--decoder=256", "--dim=tokens=1..4", "--cache=int8"
    report = compile_model(TinyDecoder(layers=1, size=64).model(), target, *flags).report
    assert report["arena_bytes"] < report["state_bytes"]
