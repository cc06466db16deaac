"""The page of results and the README's figures are those of the record."""

import dataclasses
import shutil
import sys

import pytest

from bench.results import __main__ as results
from bench.results import page
from bench.results.record import Record, rows_in
from bench.results.sections import SECTIONS, Benchmark


@pytest.fixture
def record():
    return Record.read(results.RECORD)


def test_page_agrees_with_the_record(record):
    assert record.tables.keys() == SECTIONS.keys()
    assert results.PAGE.read_text() == page.results(record), "run make results"


def test_readme_agrees_with_the_record(record):
    readme = results.README.read_text()
    assert readme == page.with_headlines(readme, record), "run make results"


def test_headline_speed_counts_only_standard_models_and_has_no_cap(record):
    printed = f"""Medians.

| Model | {page.SPEED} |
| --- | --- |
| bert | 1.00 |
| vit | 9.00 |
| tracker | 50.00 |
"""
    record.add(dataclasses.replace(record.tables["speed"]["AVX2"], rows=rows_in(printed)))
    readme = " ".join(page.with_headlines(page.START + page.END, record).split())
    assert "2 standard models run 3.00 times as fast" in readme


def test_another_format_is_refused(tmp_path):
    (tmp_path / "results.json").write_text('{"format": 2}')
    with pytest.raises(ValueError, match="not a record of format 1"):
        Record.read(tmp_path / "results.json")


def test_processor_is_described_by_its_widest_vectors():
    cpuinfo = "model name\t: Xeon\nflags\t\t: avx2 hypervisor avx512f\n"
    hardware, vectors = results.describe_processor(cpuinfo)
    assert hardware.endswith("of a virtual Xeon with AVX-512")
    assert vectors == "AVX-512"


def test_a_measurement_reaches_the_record_and_the_page(record, tmp_path, monkeypatch):
    for name in ("RECORD", "PAGE", "README"):
        copy = tmp_path / name
        shutil.copy(getattr(results, name), copy)
        monkeypatch.setattr(results, name, copy)
    quick = Benchmark("cpu.py sentence --batch 1 --rounds 1")
    monkeypatch.setitem(results.BENCHMARKS, "untuned", quick)
    monkeypatch.setattr(sys, "argv", ["results", "untuned", f"--exports={tmp_path}"])
    results.main()

    after = Record.read(results.RECORD)
    earlier = record.tables.pop("untuned").values()
    (table,) = (each for each in after.tables.pop("untuned").values() if each not in earlier)
    assert after == record
    assert table.command == f"python tools/bench/{quick.arguments}"
    assert table.versions.keys() == {"onnxruntime"}
    assert table.column("Salicon")["sentence"] > 0
    assert " | ".join(table.rows[0].values()) in results.PAGE.read_text()
