"""A step in two calls gives what one call on all its batches does."""

import numpy as np
import pytest

import salicon
from support import compile_model, relative_error
from support.c_programs import build_line, run_program
from support.tiny_tagger import FLAGS, batch, part, tagger
from support.training import variables_of

ADAMW = "--train=adamw:lr=0.05", "--clip-norm=0.5"


@pytest.mark.parametrize(("precision", "limit"), [("model", 1e-5), ("fp16", 1e-2)])
def test_uneven_batches_accumulate_to_the_whole_step(target, precision, limit):
    flags = *FLAGS, *ADAMW, f"--precision={precision}"
    whole = compile_model(tagger(), target, *flags)
    split = compile_model(tagger(), target, *flags, "--split-step")
    for step in range(4):
        data = batch(step)
        data["target"][7] = -100
        for model in whole, split:
            model.set_learning_rate(0.05 / (1 + step))
        for rows in slice(0, 1), slice(1, 7), slice(7, 8):
            split.run(part(data, rows))
        assert split.run({}, entry="update")[0] == pytest.approx(whole.run(data)[0], rel=limit)
    for name in whole.variables:
        assert relative_error(split.read_variable(name), whole.read_variable(name)) < limit, name


@pytest.mark.parametrize("spoilt", ["x", "target"])
def test_one_bad_batch_skips_the_update_and_no_more(target, spoilt):
    model = compile_model(tagger(), target, *FLAGS, *ADAMW, "--split-step")
    before = variables_of(model)
    bad = batch(1)
    bad[spoilt][...] = np.nan if spoilt == "x" else 5
    model.run(batch(0))
    if spoilt == "x":
        assert np.isnan(model.run(bad)[0])
    else:
        with pytest.raises(salicon.Error, match="not one of the classes"):
            model.run(bad)
    with pytest.raises(salicon.Error) as error:
        model.run({}, entry="update")
    assert error.value.status == salicon.Status.NOT_FINITE
    assert variables_of(model) == before
    model.run(batch(0))
    model.run({}, entry="update")
    assert model.read_variable("main/steps") == 1


def test_the_flat_buffer_holds_the_sums_and_nothing_else():
    flags = *FLAGS, *ADAMW, "--split-step"
    model = compile_model(tagger(dropout=0.5), "cpu", *flags, "--entry=other", *flags)
    model.run(batch(0), entry="other")
    before = variables_of(model)
    with model.gradients(entry="other") as sums:
        assert sums.any()
        sums[...] = 7
    changed = {name for name, each in variables_of(model).items() if each != before[name]}
    assert changed == {name for name in before if name.startswith("other/grad")}
    assert all((model.read_variable(name) == 7).all() for name in changed)
    assert list(model.entries) == ["main", "other", "update", "other_update"]


def test_a_whole_step_has_no_buffer():
    model = compile_model(tagger(), "cpu", *FLAGS, *ADAMW)
    with pytest.raises(salicon.Error, match="--split-step"), model.gradients():
        pass


def test_two_models_join_their_gradients_from_c(tmp_path):
    build_line(tmp_path)
    assert run_program("two_workers", tmp_path, libraries=["line"]) == (0, "")
