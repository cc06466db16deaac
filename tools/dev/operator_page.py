"""Rewrites the lists in docs/operators.md, from `saliconc operators` and ONNX's schemas."""

import subprocess
import textwrap
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import onnx.defs

PAGE = Path(__file__).parents[2] / "docs/operators.md"
START = "<!-- From here, tools/dev/operator_page.py writes this page. -->\n"
END = "<!-- Up to here. -->\n"


def _imported() -> dict[str, str]:
    """Each operator's limits, by its name."""
    listing = subprocess.run(["saliconc", "operators"], capture_output=True, text=True, check=True)
    rows = (line.partition(": ") for line in listing.stdout.splitlines())
    return {name: limits for name, _, limits in rows}


def _by_domain(names: Iterable[str]) -> str:
    domains = defaultdict(list)
    for name in sorted(names, key=str.lower):
        domain, _, operator = name.rpartition(".")
        domains[domain or "ai.onnx"].append(operator)
    items = (f"- `{domain}`: {', '.join(domains[domain])}" for domain in sorted(domains))
    return "\n".join(textwrap.fill(item, 100, subsequent_indent="  ") for item in items)


def _limits(imported: dict[str, str]) -> str:
    sharing = defaultdict(list)
    for name, limits in imported.items():
        if limits:
            sharing[limits].append(name)
    rows = (f"| {', '.join(names)} | {limits} |" for limits, names in sharing.items())
    return "\n".join(["| Operator | Limits |", "| --- | --- |", *rows])


def generate() -> str:
    """The page as it should be."""
    imported = _imported()
    # ONNX's stubs leave out what a schema says of its function.
    schemas: Iterable[Any] = onnx.defs.get_all_schemas()
    has_body = {
        f"{schema.domain}.{schema.name}".lstrip("."): schema.has_function
        or schema.has_context_dependent_function
        for schema in schemas
    }
    others = has_body.keys() - imported.keys()
    sections = {
        "Imported directly": _by_domain(imported),
        "Imported through ONNX's function bodies": _by_domain(n for n in others if has_body[n]),
        "Not supported": _by_domain(name for name in others if not has_body[name]),
        "Limits": _limits(imported),
    }
    text = "".join(f"\n## {title}\n\n{body}\n" for title, body in sections.items())
    page = PAGE.read_text()
    return f"{page[: page.index(START)]}{START}{text}\n{page[page.index(END) :]}"


if __name__ == "__main__":
    PAGE.write_text(generate())
