"""Times a training step on the CPU beside PyTorch, and measures each one's peak memory."""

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


def their_memory(name: str, peer: str, inputs: Inputs, threads: int) -> int:
    # The other measured process imports this file, and must not get PyTorch with it.
    from bench.training_set import STEPS

    return growth_of(lambda: STEPS[name].load(peer, inputs, threads))


def measure(name: str, folder: Path, threads: int, rounds: int) -> None:
    from bench.training_set import STEPS

    step = STEPS[name]
    inputs = step.inputs()
    library = compile_library(step.export(folder, inputs), folder / f"lib{name}.so", *step.flags)
    runs = {"ours": load_library(library, inputs, threads)}
    runs |= {peer: step.load(peer, inputs, threads) for peer in step.peers()}
    for index in range(STEPS_CHECKED):
        losses = {engine: float(run()) for engine, run in runs.items()}
        if not all(abs(losses["ours"] / each - 1) <= LOSS_TOLERANCE for each in losses.values()):
            raise SystemExit(f"{name}: at step {index} the losses are {losses}")
    theirs = time_interleaved(runs, rounds)
    ours = theirs.pop("ours")
    runs.clear()
    memory = (
        in_a_new_process(our_memory, library, inputs, threads),
        min(in_a_new_process(their_memory, name, peer, inputs, threads) for peer in theirs),
    )
    times = (f"{each:.1f}" if each < 100 else round(each) for each in (ours, *theirs.values()))
    cells = [*times, ""][:3]
    print_row(name, *cells, min(theirs.values()) / ours, *(round(each / 2**20) for each in memory))


def main() -> None:
    from bench.training_set import STEPS

    line = CommandLine(__doc__, "models", STEPS, default=STEPS)
    line.add_rounds(2)
    options = line.parse()
    times = "Salicon, ms", "PyTorch eager, ms", "torch.compile, ms", "Speed over the faster"
    print_heading("Step", *times, "Salicon, MiB", "PyTorch, MiB")
    for name in options.models:
        with tempfile.TemporaryDirectory(prefix="salicon-bench-") as folder:
            measure(name, Path(folder), options.threads, options.rounds)


if __name__ == "__main__":
    main()
