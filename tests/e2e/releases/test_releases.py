"""What each release stored, in the folder named after its commit, opens in this one."""

import pickle
import platform
import subprocess
from pathlib import Path

import pytest

import salicon
from e2e.releases.store import BATCH, TRAINING, compile_line
from support import saliconc

HERE = Path(__file__).parent
PROGRAM = """#include <stdio.h>
#include "line.h"
int main(void) {
  float x[2] = {1, 10}, y = 0;
  salicon_options options = {.size = sizeof options, .threads = 1};
  salicon_tensor input = {.data = x, .capacity = sizeof x, .type = SALICON_F32, .rank = 2,
                          .shape = {1, 2}};
  salicon_tensor output = {.data = &y, .capacity = sizeof y};
  salicon_model* model = NULL;
  salicon_context* context = NULL;
  return line_model_create(&options, &model, NULL) ||
         line_context_create(model, &options, &context, NULL) ||
         line_run(context, 0, &input, 1, &output, 1) || printf("%g", y) < 0;
}"""

pytestmark = [
    pytest.mark.skipif(platform.machine() != "x86_64", reason="the libraries are for x86-64"),
    pytest.mark.parametrize(
        "release", [path.parent for path in HERE.glob("*/line.h")], ids=lambda path: path.name
    ),
]


def take_the_second_step(model):
    """The first took the slope from 2 to 1, and left a momentum of 4."""
    loss, _ = model.run(BATCH)
    assert (loss, model.read_variable("slopes").tolist()) == (1, [[0], [3]])


def test_a_library_and_its_weights_load(release):
    library = release / "libline.so"
    assert salicon.load(library).run({"x": [[1, 10], [1, 0]]})[0].tolist() == [[32], [2]]
    assert "4x1 f32" in saliconc("run", library).stdout
    assert "x86-64-v2" in saliconc("inspect", library).stdout


def test_a_pickle_goes_on_training(release):
    take_the_second_step(pickle.loads((release / "step.pickle").read_bytes()))


def test_a_checkpoint_resumes_in_a_new_library(release, tmp_path):
    model = salicon.load(compile_line(tmp_path / "libstep.so", *TRAINING))
    model.load_checkpoint(release / "step.safetensors")
    take_the_second_step(model)


def test_a_c_program_runs_with_a_new_library_in_place_of_its_own(release, tmp_path):
    program = tmp_path / "program"
    command = ["cc", "-x", "c", "-", "-I", release, "-L", release, "-lline", "-o", program]
    subprocess.run(command, input=PROGRAM, text=True, check=True)
    compile_line(tmp_path / "libline.so")
    for folder in (release, tmp_path):
        assert subprocess.check_output(program, env={"LD_LIBRARY_PATH": folder}) == b"32"
