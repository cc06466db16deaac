"""Writes the keywords in salicon/options.py, from saliconc's table of flags.

python tools/dev/python_options.py
"""

import subprocess
from pathlib import Path

MODULE = Path(__file__).parents[2] / "runtime/python/salicon/options.py"
START = "# tools/dev/python_options.py writes what follows, from saliconc's table of flags.\n"

TEMPLATE = '''class _EntryFlags(TypedDict, total=False):
{entry}

class EntryOptions(_EntryFlags, total=False):
    """A further function of a library. `model` defaults to the first one's."""

    model: Source


class Options(_EntryFlags, total=False):
    """The keywords of `compile`."""

{library}    entries: Mapping[str, EntryOptions]


FLAGS = {{
{flags}    "entries": "--entry",
}}
'''


def generate() -> str:
    """The module as it should be."""
    listing = subprocess.check_output(["saliconc", "python-keywords"], text=True)
    parts = {"entry": "", "library": "", "flags": ""}
    for keyword, flag, scope, annotation in (row.split("\t") for row in listing.splitlines()):
        parts[scope] += f"    {keyword}: {annotation}\n"
        parts["flags"] += f'    "{keyword}": "{flag}",\n'
    return MODULE.read_text().partition(START)[0] + START + TEMPLATE.format(**parts)


if __name__ == "__main__":
    MODULE.write_text(generate())
