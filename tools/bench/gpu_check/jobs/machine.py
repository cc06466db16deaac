"""Describes the machine, for the head of the record."""

import datetime
import importlib.metadata
import re
from pathlib import Path

from bench.gpu_check.engines.driver import Driver
from bench.gpu_check.host import ROOT
from bench.gpu_check.session import Session, run

BUNDLED_COMMIT = Path("build/commit")


def commit() -> str:
    if (ROOT / BUNDLED_COMMIT).exists():
        return (ROOT / BUNDLED_COMMIT).read_text()
    return run("git", "-C", ROOT, "describe", "--always", "--dirty").strip()


def check(session: Session) -> None:
    driver = Driver()
    run("saliconc", "--version")
    session.record(
        card=driver.name(),
        capability=driver.capability(),
        simulated=driver.is_simulator,
        driver=driver.version(),
        nvcc=re.findall(r"release ([\d.]+)", run("nvcc", "--version"))[0],
        torch=importlib.metadata.version("torch"),
        commit=commit(),
        date=datetime.date.today().isoformat(),
    )
