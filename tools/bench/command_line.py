"""The command line that the CPU benchmarks share."""

import argparse
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


class CommandLine:
    """Takes any of the `known` names, which are of a `kind` such as "models", and `--threads`."""

    def __init__(
        self, about: str | None, kind: str, known: Collection[str], default: Iterable[str]
    ) -> None:
        self.parser = argparse.ArgumentParser(description=about)
        self._kind, self._known = kind, known
        self.parser.add_argument(
            kind, nargs="*", default=[*default], help=f"any of {', '.join(known)}"
        )
        self.parser.add_argument("--threads", type=count, default=2, help="default: 2")

    def add_batch(self) -> None:
        self.parser.add_argument("--batch", type=count, help="default: 1, and 50 for sentence")

    def add_rounds(self, default: int) -> None:
        self.parser.add_argument(
            "--rounds", type=count, default=default, help=f"bursts an engine; default: {default}"
        )

    def add_exports(self) -> None:
        self.parser.add_argument("--exports", type=Path, help="a folder that keeps the ONNX files")

    def parse(self, arguments: Sequence[str] | None = None) -> argparse.Namespace:
        options = self.parser.parse_args(arguments)
        if unknown := sorted(set(getattr(options, self._kind)) - set(self._known)):
            self.parser.error(
                f"unknown {self._kind}: {', '.join(unknown)}; there are {', '.join(self._known)}"
            )
        return options
