"""SmolLM2-135M-Instruct with int4 weights, beside onnxruntime-genai and llama.cpp."""

import json
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
from numpy.typing import NDArray

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "runtime/python"))
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from bench import language_engines as engines
from bench.command_line import CommandLine
from bench.engines import compile_library, onnxruntime_session
from bench.measure import PAUSE_SECONDS, interleaved_medians, print_heading, print_row

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LONG, SHORT, DECODED = 512, 16, 32
# Parts of Python's manual, which comes with every Python.
SCORED = ("objects", "naming", "import", "execmodel")
SAMPLED = ("debugger", "formatstrings", "types", "assignment")


@dataclass(frozen=True)
class Setting:
    source: Path
    exports: Path
    scratch: Path
    threads: int
    rounds: int

    def tokens(self, parts: Sequence[str]) -> NDArray[np.int64]:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(self.source / "tokenizer.json"))
        return np.array([tokenizer.encode(" ".join(topics[it].split())).ids[:LONG] for it in parts])

    def built(self, precision: str) -> Path:
        return engines.built_by_genai(self.source, self.exports, precision)

    def compiled(self, precision: str, *flags: str) -> tuple[Any, dict[str, Any]]:
        """The model, and its report."""
        import salicon

        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        report = folder / "report.json"
        flags += f"--decoder={engines.CONTEXT}", f"--report={report}"
        library = compile_library(self.built(precision), folder / "libmodel.so", *flags)
        return salicon.load(library, threads=self.threads), json.loads(report.read_text())


def seconds_a_token(decoder: engines.Decoder, text: list[int], past: int) -> list[float]:
    """Of the prompt if there is no past, or else of each of a few tokens that follow the past."""
    time.sleep(PAUSE_SECONDS)
    decoder.truncate(0)
    decoder.append(text[: past or SHORT])
    if not past:
        decoder.truncate(0)
    times = []
    for new in [[each] for each in text[:DECODED]] if past else [text]:
        start = time.perf_counter()
        decoder.append(new)
        times.append((time.perf_counter() - start) / len(new))
    return times


def seconds_to_read(threads: int) -> Callable[[], list[float]]:
    """For each byte of an array that no cache holds."""
    import torch

    torch.set_num_threads(threads)
    array = torch.ones(1 << 27)

    def measure() -> list[float]:
        time.sleep(PAUSE_SECONDS)
        times = []
        for _ in range(3):
            start = time.perf_counter()
            array.sum()
            times.append((time.perf_counter() - start) / array.nbytes)
        return times

    return measure


def speed(setting: Setting) -> None:
    """Tokens a second."""
    text = setting.tokens(SCORED)[0].tolist()
    ours = {
        "the builder's file": setting.compiled("int4"),
        "`--quantize int4`": setting.compiled("fp32", "--quantize=int4"),
    }
    gguf = engines.quantised_by_llama_cpp(setting.source, setting.exports)
    decoders = {name: engines.in_salicon(model) for name, (model, _) in ours.items()} | {
        "genai": engines.in_genai(setting.built("int4"), setting.threads),
        "plain": engines.in_llama_cpp(gguf, setting.threads, flash_attention=False),
        "flash": engines.in_llama_cpp(gguf, setting.threads, flash_attention=True),
    }
    # Any engine that is set up rightly goes on with a text that has begun to repeat itself.
    for name, decoder in decoders.items():
        if decoder.append((text[:40] * 4)[:-10]) != text[30]:
            sys.exit(f"error: {name} does not continue the text")

    titles = "Salicon", "onnxruntime-genai", "llama.cpp", "Speed over the faster"
    print_heading("Work", "Weights", *titles, "Share of bandwidth")
    reading = seconds_to_read(setting.threads)
    works = {f"After {SHORT} tokens": SHORT, f"After {LONG}": LONG, f"A prompt of {LONG}": 0}
    for work, past in works.items():
        bursts = {name: partial(seconds_a_token, it, text, past) for name, it in decoders.items()}
        times = interleaved_medians({**bursts, "byte": reading}, setting.rounds)
        peers = times["genai"], min(times["plain"], times["flash"])
        for name, (_, report) in ours.items():
            cache = report["state_bytes"] * (past + DECODED / 2) / engines.CONTEXT
            share = (report["weights_bytes"] + cache) * times["byte"] / times[name]
            rates = (round(1 / each) for each in (times[name], *peers))
            print_row(work, name, *rates, min(peers) / times[name], f"{share:.0%}" if past else "")


def seconds_a_step(model: Any, text: list[int], past: int, sequences: int) -> list[float]:
    """For each token of runs that advance so many sequences, each a token longer than the last."""
    time.sleep(PAUSE_SECONDS)
    model.reset()

    def run(rows: list[list[int]], slots: list[int]) -> None:
        model.run({"input_ids": rows} | ({"slots": slots} if sequences > 1 else {}))[0].argmax(-1)

    for slot in range(sequences):
        run([text[: past - sequences // 2 + slot]], [slot])
    times = []
    for token in text[:DECODED]:
        start = time.perf_counter()
        run([[token]] * sequences, list(range(sequences)))
        times.append((time.perf_counter() - start) / sequences)
    return times


def slots(setting: Setting) -> None:
    """Tokens a second in all."""
    text = setting.tokens(SCORED).ravel().tolist()
    print_heading("Work", "Cache", "One slot", "Four slots", "Four over one")
    for cache, flags in {"fp32": [], "fp16": ["--cache=fp16"], "int8": ["--cache=int8"]}.items():
        counts = {1: [], 4: ["--slots=4"]}
        models = {it: setting.compiled("int4", *more, *flags)[0] for it, more in counts.items()}
        for past in (SHORT, LONG):
            bursts = {str(it): partial(seconds_a_step, models[it], text, past, it) for it in models}
            one, four = interleaved_medians(bursts, setting.rounds).values()
            print_row(f"After {past} tokens", cache, round(1 / one), round(1 / four), one / four)


def log_softmax(logits: NDArray[Any]) -> NDArray[Any]:
    shifted = logits - logits.max(-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))


def logits_by_onnxruntime(session: Any, text: NDArray[np.int64]) -> NDArray[Any]:
    feed: dict[str, Any] = {"input_ids": text[None], "attention_mask": np.ones_like(text[None])}
    for cache in session.get_inputs():
        feed.setdefault(cache.name, np.zeros((1, 3, 0, 64), np.float32))
    return np.asarray(session.run(["logits"], feed)[0])


def logits_by_salicon(model: Any, text: NDArray[np.int64]) -> NDArray[Any]:
    model.reset()
    return np.asarray(model.run({"input_ids": text[None]})[0])


def divergence(setting: Setting) -> None:
    """Mean KL divergence from the model in fp32."""
    texts = setting.tokens(SCORED)
    exact, theirs = (
        onnxruntime_session(setting.built(it), setting.threads) for it in ("fp32", "int4")
    )
    expected = [log_softmax(logits_by_onnxruntime(exact, text)) for text in texts]

    def mean_of(logits: Callable[[NDArray[np.int64]], NDArray[Any]]) -> float:
        pairs = zip(expected, texts, strict=True)
        each = [(np.exp(p) * (p - log_softmax(logits(text)))).sum(-1) for p, text in pairs]
        return float(np.mean(each))

    print_heading("Weights", "KL divergence", "Over the builder's", "MiB")
    builders = mean_of(partial(logits_by_onnxruntime, theirs))
    size = sum(each.stat().st_size for each in setting.built("int4").parent.glob("model.onnx*"))
    print_row("The builder's int4 file, in onnxruntime", f"{builders:.4f}", 1.0, size / 2**20)
    np.savez(samples := setting.scratch / "samples.npz", input_ids=setting.tokens(SAMPLED))
    for kind, calibrates in [("int4", False), ("int4", True), ("int8", False), ("fp8", False)]:
        flags = [f"--quantize={kind}", *[f"--calibrate={samples}"] * calibrates]
        model, report = setting.compiled("fp32", "--output=logits", *flags)
        ours = mean_of(partial(logits_by_salicon, model))
        name = f"`--quantize {kind}{' --calibrate' * calibrates}`"
        print_row(name, f"{ours:.4f}", ours / builders, report["weights_bytes"] / 2**20)


STUDIES = {"speed": speed, "slots": slots, "divergence": divergence}


def main(arguments: Sequence[str] | None = None) -> None:
    from huggingface_hub import snapshot_download

    line = CommandLine(__doc__, "studies", STUDIES, default=STUDIES)
    line.add_rounds(5)
    line.add_exports()
    options = line.parse(arguments)
    with tempfile.TemporaryDirectory(prefix="salicon-bench-") as folder:
        exports = options.exports or Path(folder)
        source = exports / MODEL.partition("/")[2]
        wanted = ["config.json", "*token*.json", "*.safetensors"]
        snapshot_download(MODEL, allow_patterns=wanted, local_dir=source)
        setting = Setting(source, exports, Path(folder), options.threads, options.rounds)
        for name in options.studies:
            STUDIES[name](setting)


if __name__ == "__main__":
    main()
