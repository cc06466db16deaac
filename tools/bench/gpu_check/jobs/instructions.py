"""Keeps the GPU's results for the `probes`, and compares them with the simulator's."""

from bench.gpu_check import probes
from bench.gpu_check.engines.driver import Driver
from bench.gpu_check.host import SIMULATOR
from bench.gpu_check.session import Session


def check(session: Session) -> None:
    gpu = Driver()
    words = {probe: probe.run(gpu) for probe in probes.PROBES}
    session.record(words={probe.opcode: probes.encode(each) for probe, each in words.items()})
    simulator = Driver(SIMULATOR)
    differences = {probe: probe.difference(words[probe], probe.run(simulator)) for probe in words}
    session.record(differences={probe.opcode: each for probe, each in differences.items()})
    if wrong := [probe.opcode for probe, each in differences.items() if each > probe.limit]:
        raise AssertionError(f"the simulator is outside its limit for {', '.join(wrong)}")
