"""Times SalGAN's adversarial steps on the CPU under a memory limit, beside those with none."""

import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tools"), str(ROOT / "runtime/python")]

import salicon  # noqa: E402
from bench.command_line import CommandLine  # noqa: E402
from bench.engines import compile_library  # noqa: E402
from bench.measure import interleaved_medians, print_heading, print_row  # noqa: E402
from model_zoo import salgan_training as salgan  # noqa: E402

BATCH = 32
ENTRIES = {"discriminator": "main", "generator": "generator"}
LIMITS = {"free": [], "limited": ["--memory-limit=768MiB"]}
# At SalGAN's own rate the untrained generator's sigmoid saturates within four steps.
OPTIMISER = "adagrad:lr=1e-6"


def load_models(threads: int) -> dict[str, salicon.Model]:
    with tempfile.TemporaryDirectory(prefix="salicon-bench-") as folder:
        path, flags = salgan.export_adversarial(
            salgan.DiscriminatorLoss(), salgan.GeneratorLoss(), Path(folder), OPTIMISER
        )
        build = partial(compile_library, path)
        return {
            name: salicon.load(
                build(Path(folder, f"lib{name}.so"), *limit, f"--dim=batch={BATCH}", *flags),
                threads=threads,
            )
            for name, limit in LIMITS.items()
        }


def main() -> None:
    line = CommandLine(__doc__, "steps", ENTRIES, default=ENTRIES)
    line.add_rounds(5)
    options = line.parse()
    models = load_models(options.threads)
    inputs = {name: each.numpy() for name, each in salgan.pictures(BATCH).items()}
    print_heading("Step", "No limit", "768 MiB", "Time over no limit")
    for step in options.steps:
        runs = {
            name: partial(model.run, inputs, entry=ENTRIES[step]) for name, model in models.items()
        }
        expected, loss = (float(run()[0]) for run in runs.values())
        if not abs(loss / expected - 1) < 1e-3:
            sys.exit(f"error: the {step}'s loss is {loss} under the limit, and {expected} without")
        timers = {
            name: partial(timeit.repeat, run, repeat=1, number=1) for name, run in runs.items()
        }
        free, limited = interleaved_medians(timers, options.rounds).values()
        print_row(step, free, limited, limited / free)


if __name__ == "__main__":
    main()
