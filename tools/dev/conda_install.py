"""Installs packages of conda-forge into a folder, with no conda on the machine."""

import argparse
import asyncio
import json
import shutil
from pathlib import Path

import rattler


async def install(prefix: Path, specs: list[str]) -> None:
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=False)
    for record in prefix.glob("conda-meta/*.json"):
        package = json.loads(record.read_text())
        notices = Path(package["extracted_package_dir"], "info/licenses")
        if notices.is_dir():
            shutil.copytree(notices, prefix / "share/doc" / package["name"], dirs_exist_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("specs", nargs="+", metavar="spec")
    arguments = parser.parse_args()
    asyncio.run(install(arguments.prefix, arguments.specs))


if __name__ == "__main__":
    main()
