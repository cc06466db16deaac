"""Times a training step on the CPU beside PyTorch eager, and measures each one's peak memory."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tools"), str(ROOT / "runtime/python")]

from bench.command_line import CommandLine  # noqa: E402
from bench.engines import Inputs, Run, compile_library, load_library  # noqa: E402
from bench.measure import print_heading, print_row, time_interleaved  # noqa: E402
from bench.resident import in_a_new_process, resident_bytes  # noqa: E402

STEPS_CHECKED = 3
LOSS_TOLERANCE = 1e-2


def growth_of(load: Callable[[], Run]) -> int:
    """How far the process's peak rises from when its modules are loaded to when it has trained."""
    _, before = resident_bytes()
    run = load()
    for _ in range(STEPS_CHECKED):
        run()
    return resident_bytes()[0] - before


def our_memory(library: Path, inputs: Inputs, threads: int) -> int:
    return growth_of(lambda: load_library(library, inputs, threads))


def their_memory(name: str, inputs: Inputs, threads: int) -> int:
    # The other measured process imports this file, and must not get PyTorch with it.
    from bench.training_set import STEPS

    return growth_of(lambda: STEPS[name].eager(inputs, threads))


def measure(name: str, folder: Path, threads: int, rounds: int) -> None:
    from bench.training_set import STEPS

    step = STEPS[name]
    inputs = step.inputs()
    library = compile_library(step.export(folder, inputs), folder / f"lib{name}.so", *step.flags)
    runs = {"ours": load_library(library, inputs, threads), "theirs": step.eager(inputs, threads)}
    for index in range(STEPS_CHECKED):
        ours, theirs = (float(run()) for run in runs.values())
        if not abs(ours - theirs) <= LOSS_TOLERANCE * abs(theirs):
            raise SystemExit(f"{name}: at step {index} the loss is {ours}, and PyTorch's {theirs}")
    ours, theirs = time_interleaved(runs, rounds).values()
    memory = (
        in_a_new_process(our_memory, library, inputs, threads),
        in_a_new_process(their_memory, name, inputs, threads),
    )
    print_row(name, ours, theirs, theirs / ours, *(round(each / 2**20) for each in memory))


def main() -> None:
    from bench.training_set import STEPS

    line = CommandLine(__doc__, "models", STEPS, default=STEPS)
    line.add_rounds(2)
    options = line.parse()
    print_heading(
        "Step", "Salicon, ms", "PyTorch, ms", "Speed over PyTorch", "Salicon, MiB", "PyTorch, MiB"
    )
    for name in options.models:
        with tempfile.TemporaryDirectory(prefix="salicon-bench-") as folder:
            measure(name, Path(folder), options.threads, options.rounds)


if __name__ == "__main__":
    main()
