"""A compile that fails or is stopped leaves the earlier outputs, and nothing else."""

import contextlib
import os
import pty
import re
import resource
import select
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import saliconc, to_file
from support.compiler import to_proto
from support.tiny_models import AFFINE

COMPILE = ["model.onnx", "--dim=N=1", "--report=new/deep/report.json"]
# It leaves a file and starts a helper, as a compiler does. Then it waits to be told to go on.
WAITING_TOOL = """
touch "$TMPDIR/ccXYZ.s"
sleep 600 &
echo $! > ../started
read word < ../resume
kill $!
exec {cc} "$@"
"""


class Scene:
    """A folder with earlier outputs, a private TMPDIR, and a folder of tools ahead on PATH."""

    def __init__(self, root):
        self.work, self.temporary, self.tools = (root / name for name in ("work", "tmp", "bin"))
        for folder in (self.work, self.temporary, self.tools):
            folder.mkdir()
        self.started, self.resume = root / "started", root / "resume"
        os.mkfifo(self.started)
        os.mkfifo(self.resume)
        to_file(AFFINE, self.work)
        for name in ("libmodel.so", "model.h", "model.weights"):
            (self.work / name).write_text("earlier")
        variables = {
            "TMPDIR": str(self.temporary),
            "PATH": f"{self.tools}:{os.environ['PATH']}",
            "SALICON_KERNEL_CACHE": "",
            "TERM": "xterm",
        }
        self.options = {"cwd": self.work, "env": os.environ | variables}

    def add_tool(self, name, script):
        (self.tools / name).write_text("#!/bin/sh\n" + script.replace("{cc}", shutil.which("cc")))
        (self.tools / name).chmod(0o755)

    def add_linker(self, script):
        """A `cc` that runs the script in place of the library's link."""
        self.add_tool("cc", 'case "$*" in *plan.c*) ;; *) exec {cc} "$@" ;; esac\n' + script)

    def contents(self):
        return {path: path.is_file() and path.read_bytes() for path in self.work.rglob("*")}

    def start_linking(self, **options):
        """The compile, and the id of the process that its linker started."""
        self.add_linker(WAITING_TOOL)
        command = ["saliconc", *COMPILE, "--target=cpu", "--weights=external"]
        return subprocess.Popen(command, **self.options, **options), int(self.started.read_text())


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path)


def has_ended(process):
    with contextlib.suppress(ProcessLookupError):
        descriptor = os.pidfd_open(process)
        with os.fdopen(descriptor, "rb") as stream:
            return bool(select.select([stream], [], [], 30)[0])
    return True


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_tools_and_leaves_nothing(scene, number):
    before = scene.contents()
    compiling, helper = scene.start_linking(
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    )
    assert list(scene.temporary.iterdir())
    assert scene.contents() != before
    compiling.send_signal(number)
    assert compiling.wait() == -number
    assert has_ended(helper)
    assert (scene.contents(), list(scene.temporary.iterdir())) == (before, [])


def test_a_signal_that_is_ignored_stays_so(scene):
    compiling, _ = scene.start_linking(
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)
    )
    compiling.send_signal(signal.SIGHUP)
    scene.resume.write_text("\n")
    assert compiling.wait() == 0
    assert (scene.work / "libmodel.so").read_bytes().startswith(b"\x7fELF")
    assert not list(scene.temporary.iterdir())


@pytest.mark.parametrize(
    ("room", "weights"), [(100, "embedded"), (1 << 19, "external"), ((1 << 20) + 8192, "embedded")]
)
def test_a_full_disk_leaves_nothing(scene, room, weights):
    """A limit on the size of files stands in for it. It stops the report, the weights, or ld."""
    model = to_proto("g (float[N,512] x) => (float[] y) { y = MatMul (x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(512, dtype="f4"), "w"))
    to_file(model, scene.work)
    before = scene.contents()
    message = saliconc(
        *COMPILE,
        "--target=cpu",
        f"--weights={weights}",
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        **scene.options,
    ).stderr
    assert "File too large" in message
    assert (scene.contents(), list(scene.temporary.iterdir())) == (before, [])


def test_a_disk_with_no_room_for_the_padding_of_the_weights_is_reported_as_full(scene):
    weights = np.arange(2**17 + 1, dtype="f4")
    model = to_proto(f"g (float[N,{weights.size}] x) => (float[] y) {{ y = Add (x, w) }}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    to_file(model, scene.work)
    message = saliconc(
        *COMPILE,
        "--target=cpu",
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (weights.nbytes,) * 2),
        **scene.options,
    ).stderr
    assert "cannot write the weights" in message and "--weights external" in message


def kept_folder(scene, *flags):
    before = scene.contents()
    message = saliconc(*COMPILE, *flags, status=1, **scene.options).stderr
    kept = Path(re.search("the source and log.txt are kept in (.*)", message)[1])
    assert (scene.contents(), list(scene.temporary.iterdir())) == (before, [kept])
    assert len(message.splitlines()) <= 5
    return message, kept


def test_the_linker_s_first_error_is_shown_and_its_source_kept(scene):
    scene.add_linker('echo "warning: cannot matter"; exec {cc} "$@" -lno_such_library')
    message, kept = kept_folder(scene, "--target=cpu")
    assert "cannot find -lno_such_library" in message.splitlines()[1]
    assert "kSaliconPlan" in (kept / "plan.c").read_text()
    assert "cannot matter" in (kept / "log.txt").read_text()
    assert not (kept / "weights.bin").exists()


def test_nvcc_s_first_error_is_shown_and_its_source_kept(scene, cuda):
    scene.options["env"]["NVCC_APPEND_FLAGS"] = "-DthreadIdx=unheard_of+"
    message, kept = kept_folder(scene, "--target", cuda)
    assert "error" in message.splitlines()[1]
    assert "__global__" in (kept / "kernels.cu").read_text()
    assert "--fatbin" in (kept / "log.txt").read_text().splitlines()[0]


def test_a_long_compile_shows_progress_on_a_terminal_and_erases_it(scene):
    screen, terminal = pty.openpty()
    compiling, _ = scene.start_linking(stderr=terminal)
    os.close(terminal)
    shown = b""
    while not re.search(rb"\r\x1b\[Klinking \(\d+ s\)", shown):
        shown += os.read(screen, 4096)
    scene.resume.write_text("\n")
    with contextlib.suppress(OSError):
        while more := os.read(screen, 4096):
            shown += more
    os.close(screen)
    assert compiling.wait() == 0
    summary = shown.rsplit(b"\r\x1b[K", 1)[1]
    assert b"linking" not in summary
    assert b"arena" in summary


def test_a_pipe_gets_no_progress(scene):
    scene.add_linker('sleep 1.1; exec {cc} "$@"')
    assert "\x1b" not in saliconc(*COMPILE, "--target=cpu", **scene.options).stderr
