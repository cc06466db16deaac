"""Times what the benchmark set does not show, on the CPU. Each study prints a table."""

import json
import os
import platform
import runpy
import subprocess
import sys
import tempfile
import timeit
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
SOURCES = [str(ROOT / "tools"), str(ROOT / "runtime/python")]
sys.path[:0] = SOURCES

import numpy as np  # noqa: E402
import onnx  # noqa: E402
import torch  # noqa: E402

import salicon  # noqa: E402
from bench import engines, quantised  # noqa: E402
from bench.benchmark_set import BENCHMARK_SET, MINILM_SIZES, TextModel, prepare  # noqa: E402
from bench.command_line import CommandLine  # noqa: E402
from bench.engines import Run, compile_library, load_onnxruntime, load_salicon  # noqa: E402
from bench.measure import (  # noqa: E402
    interleaved_medians,
    print_heading,
    print_row,
    relative_error,
    time_interleaved,
)
from bench.peak import Peak  # noqa: E402
from bench.process_cost import cost_of  # noqa: E402


@dataclass(frozen=True)
class Setting:
    exports: Path
    threads: int
    rounds: int

    def file(self, name: str, write: Callable[[Path], object]) -> Path:
        """A file among the exports, which is written if it is not there."""
        path = self.exports / name
        if not path.exists():
            unfinished = path.with_stem("unfinished")
            write(unfinished)
            unfinished.rename(path)
        return path


def require_close(what: str, run: Run, expected: Run, limit: float) -> float:
    error = relative_error(run(), expected())
    if error >= limit:
        sys.exit(f"error: {what} is off by {error:.1e}")
    return error


def products(setting: Setting) -> None:
    """Large matmuls with constant weights, beside a loop of nothing but FMAs."""
    print_heading("M x K x N", "`--arch`", "GFLOP/s", "Peak", "Share of the peak")
    random = np.random.default_rng(0)
    archs = ["native", *(["x86-64-v3"] if platform.machine() == "x86_64" else [])]
    for m, k, n in [(1024, 1024, 1024), (2048, 2048, 2048), (512, 768, 3072)]:
        model = onnx.parser.parse_model(
            f"""<ir_version: 10, opset_import: ["" : 21]>
            g (float[{m},{k}] x) => (float[{m},{n}] y) {{ y = MatMul(x, w) }}"""
        )
        weights = random.standard_normal((k, n), np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
        shape = f"{m}x{k}x{n}"
        path = setting.file(f"product-{shape}.onnx", partial(onnx.save, model))
        inputs = {"x": random.standard_normal((m, k), np.float32)}
        for arch in archs:
            ours = load_salicon(path, inputs, setting.threads, f"--arch={arch}")
            require_close(shape, ours, load_onnxruntime(path, inputs, 1), 1e-5)
            peak = Peak(setting.threads, arch)
            times = time_interleaved({"ours": ours, "peak": peak}, setting.rounds)
            speed = 2 * m * k * n / times["ours"] / 1e6
            peak_speed = peak.flops / times["peak"] / 1e6
            print_row(shape, arch, round(speed), round(peak_speed), speed / peak_speed)


def dynamic(setting: Setting) -> None:
    """MiniLM for batches of 1..32 and sequences of 1..512, beside a library for the one shape."""

    def export(path: Path) -> None:
        names, axes = ["tokens", "mask"], {0: "batch", 1: "sequence"}
        network = TextModel("bert", "AutoModel", **MINILM_SIZES).eval()
        example = (torch.ones(2, 16).long(), torch.ones(2, 16).long().tril(12))
        dynamic_axes = dict.fromkeys(names, axes)
        torch.onnx.export(
            network, example, path, input_names=names, dynamic_axes=dynamic_axes, dynamo=False
        )

    path = setting.file("minilm-dynamic.onnx", export)
    peers = engines.installed_peers()
    print_heading(
        "Shape", "Dynamic", "Static", *peers, "Time over static", "Speed over the faster peer"
    )
    for batch, length in [(1, 128), (1, 16), (8, 128), (1, 512)]:
        tokens = np.random.default_rng(0).integers(30_000, size=(batch, length))
        inputs = {"tokens": tokens, "mask": np.ones_like(tokens)}
        ours = partial(load_salicon, path, inputs, setting.threads)
        runs = {
            "dynamic": ours("--dim=batch=1..32", "--dim=sequence=1..512"),
            "static": ours(f"--dim=batch={batch}", f"--dim=sequence={length}"),
        } | {peer: load(path, inputs, setting.threads) for peer, load in peers.items()}
        require_close("dynamic MiniLM", runs["dynamic"], runs["onnxruntime"], 1e-4)
        general, static, *theirs = time_interleaved(runs, setting.rounds).values()
        print_row(
            f"{batch}x{length}", general, static, *theirs, general / static, min(theirs) / general
        )


def bf16(setting: Setting) -> None:
    """--precision bf16 beside our own fp32."""
    print_heading("Model", "Error", "bf16", "fp32", "Speed over fp32")
    ours = partial(load_salicon, *prepare("bert", None, setting.exports), setting.threads)
    runs = {"bf16": ours("--precision=bf16"), "fp32": ours()}
    error = require_close("BERT in bf16", runs["bf16"], runs["fp32"], 1e-1)
    narrow, wide = time_interleaved(runs, setting.rounds).values()
    print_row("bert", f"{error:.1e}", narrow, wide, wide / narrow)


def int8(setting: Setting) -> None:
    """Quantised models. Our error from the float model may be a quarter above onnxruntime's."""
    print_heading("Model", "Salicon", "onnxruntime", "Speed over onnxruntime")
    for name, form in [("resnet50", "QDQ"), ("resnet50", "QOperator"), ("minilm", "dynamic")]:
        source, inputs = prepare(name, None, setting.exports)
        static = partial(quantised.statically, source, samples=[inputs], form=form)
        write = partial(quantised.dynamically, source) if form == "dynamic" else static
        path = setting.file(f"{name}-int8-{form}.onnx", write)
        ours, theirs = (
            load(path, inputs, setting.threads) for load in (load_salicon, load_onnxruntime)
        )
        exact = load_onnxruntime(source, inputs, 1)
        require_close(path.name, ours, exact, 1.25 * relative_error(theirs(), exact()))
        mine, peer = time_interleaved({"ours": ours, "theirs": theirs}, setting.rounds).values()
        print_row(f"{name}, {form}", mine, peer, peer / mine)


def quantizer(setting: Setting) -> None:
    """Pretrained networks from `--quantize int8 --calibrate`, and from onnxruntime's quantiser."""
    calibrating, held_out = np.split(quantised.crops_of_photographs(64), 2)
    np.savez(samples := setting.exports / "crops.npz", image=calibrating)
    titles = "Salicon", "onnxruntime", "Speed over onnxruntime", "Error", "onnxruntime's error"
    print_heading("Model", *titles)
    for name in ("resnet50.a1_in1k", "mobilenetv2_100.ra_in1k"):
        source = setting.file(f"{name}.onnx", partial(quantised.export_pretrained, name))
        feeds = [{"image": each[None]} for each in calibrating]
        inputs = {"image": held_out[:1].copy()}
        flags = "--quantize=int8", f"--calibrate={samples}"
        runs = {"ours": load_salicon(source, inputs, setting.threads, *flags)}
        for form in ("QDQ", "QOperator"):
            write = partial(quantised.statically, source, samples=feeds, form=form)
            path = setting.file(f"{name}-int8-{form}.onnx", write)
            runs[form] = load_onnxruntime(path, inputs, setting.threads)
        results: dict[str, list[Any]] = {key: [] for key in ["exact", *runs]}
        for key, run in {
            "exact": load_onnxruntime(source, inputs, setting.threads),
            **runs,
        }.items():
            for image in held_out:
                inputs["image"][0] = image
                results[key].append(run())
        error, *theirs = (relative_error(results[key], results["exact"]) for key in runs)
        mine, *peers = time_interleaved(runs, setting.rounds).values()
        print_row(name, mine, min(peers), min(peers) / mine, f"{error:.1e}", f"{min(theirs):.1e}")


def decoding(setting: Setting) -> None:
    """Pretrained GPT-2 continues a prompt of 8 tokens by 32, as examples/gpt2 does."""
    example = runpy.run_path(str(ROOT / "examples/gpt2/generate.py"))
    path = setting.file("gpt2-step.onnx", example["export"])
    prompt, count = list(range(100, 108)), 32
    with tempfile.TemporaryDirectory(prefix="salicon-bench-") as folder:
        library = compile_library(path, Path(folder, "libgpt2.so"), *example["FLAGS"])
        model = salicon.load(library, threads=setting.threads)
    session = engines.onnxruntime_session(path, setting.threads)

    def theirs() -> list[int]:
        names = [each.name for each in session.get_inputs()[1:]]
        cache, tokens, generated = [np.zeros((1, 12, 0, 64), np.float32)] * len(names), prompt, []
        for _ in range(count):
            feed = {"input_ids": np.array([tokens]), **dict(zip(names, cache, strict=True))}
            logits, *cache = session.run(None, feed)
            tokens = [int(logits.argmax())]
            generated += tokens
        return generated

    def ours() -> list[int]:
        return list(example["generate"](model, prompt, count))

    if ours() != theirs():
        sys.exit("error: GPT-2 generates other tokens than under onnxruntime")
    mine, peer = time_interleaved({"ours": ours, "theirs": theirs}, setting.rounds).values()
    print_heading("Tokens a second", "Salicon", "onnxruntime", "Speed over onnxruntime")
    print_row("gpt2", 1e3 * count / mine, 1e3 * count / peer, peer / mine)


def calls(setting: Setting) -> None:
    """Microseconds for a call from Python of a model with one small operator."""
    count = 1000
    text = """<ir_version: 10, opset_import: ["" : 21]>
        one (float[n, 16] x) => (float[n, 16] y) { y = Relu (x) }"""
    path = setting.file("relu.onnx", partial(onnx.save, onnx.parser.parse_model(text)))
    inputs = {"x": np.ones((4, 16), np.float32)}

    def repeated(run: Run) -> Run:
        return lambda: timeit.timeit(run, number=count)

    print_heading("Shape", "Salicon", "onnxruntime", "Speed over onnxruntime")
    for shape, extent in {"Fixed": "4", "Open": "1..64"}.items():
        runs = {
            "ours": repeated(load_salicon(path, inputs, setting.threads, f"--dim=n={extent}")),
            "theirs": repeated(load_onnxruntime(path, inputs, setting.threads)),
        }
        ours, theirs = time_interleaved(runs, setting.rounds).values()
        print_row(shape, 1e3 * ours / count, 1e3 * theirs / count, theirs / ours)


def loading(setting: Setting) -> None:
    """From opening the file, which is in the page cache, to the first result, in a new process."""
    print_heading("Model", "Salicon", "onnxruntime", "Time over onnxruntime's")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(SOURCES)}

    def first_result(file: Path, inputs: Path) -> list[float]:
        command = [sys.executable, "-m", "bench.first_result", file, inputs, str(setting.threads)]
        return [float(subprocess.check_output(list(map(str, command)), env=environment))]

    for name in BENCHMARK_SET:
        path, _ = prepare(name, None, setting.exports)
        with tempfile.TemporaryDirectory(prefix="salicon-bench-") as folder:
            files = {"ours": compile_library(path, Path(folder, "libmodel.so")), "theirs": path}
            inputs = path.with_name("inputs.pickle")
            starts = {each: partial(first_result, file, inputs) for each, file in files.items()}
            mine, peer = interleaved_medians(starts, setting.rounds).values()
        print_row(name, mine, peer, mine / peer)


def compiling(setting: Setting) -> None:
    """From the ONNX file to machine code for this processor, once each, in seconds."""
    print_heading("Model", "Salicon", "IREE", "Time over IREE's", "Our memory over the file's size")
    tools = Path(sys.executable).parent
    for name in ("resnet50", "bert"):
        path, _ = prepare(name, None, setting.exports)
        with tempfile.TemporaryDirectory(prefix="salicon-bench-") as folder:
            library, imported = Path(folder, "libmodel.so"), Path(folder, "model.mlir")
            ours = cost_of(engines.SALICONC, path, "--target=cpu", "-o", library)
            importing = cost_of(tools / "iree-import-onnx", path, "-o", imported)
            generating = cost_of(
                *(tools / "iree-compile", imported, "-o", imported.with_suffix(".vmfb")),
                "--iree-hal-target-device=local",
                "--iree-hal-local-target-device-backends=llvm-cpu",
                "--iree-llvmcpu-target-cpu=host",
            )
        theirs = importing.seconds + generating.seconds
        memory = ours.peak_bytes / path.stat().st_size
        print_row(name, ours.seconds, theirs, ours.seconds / theirs, memory)


def tuning(setting: Setting) -> None:
    """What `saliconc tune` takes and gains."""
    print_heading("Model", "Seconds to tune", "Candidates timed", "Groups changed", "Speed-up")
    for name in ("resnet50", "mobilenet_v2", "minilm"):
        path, inputs = prepare(name, None, setting.exports)
        with tempfile.TemporaryDirectory(prefix="salicon-bench-") as folder:
            file = Path(folder, "tuning.json")
            flags = "--target=cpu", f"--threads={setting.threads}"
            seconds = cost_of(engines.SALICONC, "tune", path, *flags, "-o", file).seconds
            groups = json.loads(file.read_bytes())["groups"]
            ours = partial(load_salicon, path, inputs, setting.threads)
            runs = {"tuned": ours(f"--tuning={file}"), "untuned": ours()}
        require_close(f"tuned {name}", runs["tuned"], runs["untuned"], 1e-4)
        timed = sum("ratio" in candidate for each in groups for candidate in each["candidates"])
        changed = sum(each["kernel"] != each["candidates"][0]["kernel"] for each in groups)
        # With no change the two libraries have the same bytes, and a ratio would be only noise.
        speed = "the same library"
        if changed:
            tuned, untuned = time_interleaved(runs, 4 * setting.rounds).values()
            speed = f"{untuned / tuned:.2f}"
        print_row(name, seconds, str(timed), f"{changed} of {len(groups)}", speed)


STUDIES = {
    study.__name__: study
    for study in (
        products,
        dynamic,
        bf16,
        int8,
        quantizer,
        decoding,
        calls,
        loading,
        compiling,
        tuning,
    )
}


def main(arguments: Sequence[str] | None = None) -> None:
    line = CommandLine(__doc__, "studies", STUDIES, default=STUDIES)
    line.add_rounds(5)
    line.add_exports()
    options = line.parse(arguments)
    warnings.simplefilter("ignore")  # The exporter warns of its own deprecations.
    with tempfile.TemporaryDirectory(prefix="salicon-bench-") as folder:
        setting = Setting(options.exports or Path(folder), options.threads, options.rounds)
        setting.exports.mkdir(parents=True, exist_ok=True)
        for name in options.studies:
            print(f"\n{STUDIES[name].__doc__}\n")
            STUDIES[name](setting)


if __name__ == "__main__":
    main()
