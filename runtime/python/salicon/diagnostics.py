"""What saliconc says, as data. docs/diagnostics.md lists the codes."""

import json
from dataclasses import dataclass
from typing import Literal

from salicon.options import FLAGS


@dataclass(frozen=True)
class OptionValue:
    """A value for one of the compiler's options. N, FILE and the like are the user's to fill in."""

    name: str
    """The flag without its dashes, such as "dim"."""
    key: str | None
    """The dimension or the input, for an option that maps names to values."""
    value: str | None

    @property
    def keyword(self) -> str | None:
        """The option's keyword in `salicon.compile`, such as "dims", if it has one."""
        return next((word for word, flag in FLAGS.items() if flag == f"--{self.name}"), None)


@dataclass(frozen=True)
class Fix:
    """One way to go on: options to set together, advice, or the name that was probably meant."""

    options: tuple[OptionValue, ...] = ()
    advice: str | None = None
    nearest_name: str | None = None


@dataclass(frozen=True)
class Node:
    op: str
    name: str


@dataclass(frozen=True)
class Diagnostic:
    severity: Literal["error", "note"]
    code: str
    message: str
    node: Node | None
    fixes: tuple[Fix, ...]
    text: str
    """All of it, as saliconc prints it on a terminal."""

    @classmethod
    def from_json(cls, line: str) -> "Diagnostic":
        """Reads a line that `saliconc --diagnostics json` wrote."""
        fields = json.loads(line)
        fixes = tuple(
            Fix(
                tuple(OptionValue(it["name"], it["key"], it["value"]) for it in fix["options"]),
                fix["advice"],
                fix["nearest_name"],
            )
            for fix in fields["fixes"]
        )
        node = fields["node"] and Node(fields["node"]["op"], fields["node"]["name"])
        return cls(
            fields["severity"], fields["code"], fields["message"], node, fixes, fields["text"]
        )
