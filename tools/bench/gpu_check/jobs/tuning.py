"""Tunes a transformer's feed-forward layer, and times the result beside the untuned library."""

import json

import numpy as np
import onnx

from bench.gpu_check.engines.contenders import Bench, Contender
from bench.gpu_check.session import Session, run
from bench.gpu_check.workloads.operators import parse_model

BUDGET = 40


def check(session: Session) -> None:
    rows, width = (64, 64) if session.dry_run else (1024, 768)
    graph = f"""layer (float[{rows}, {width}] x) => (float[] y) {{
      wide = MatMul (x, up)  active = Gelu (wide)  y = MatMul (active, down)
    }}"""
    draw = np.random.default_rng(0).standard_normal
    shapes = {"up": (width, 4 * width), "down": (4 * width, width)}
    weights = {name: draw(shape, np.float32) * shape[0] ** -0.5 for name, shape in shapes.items()}
    model, path = parse_model(graph, weights), session.folder / "layer.onnx"
    onnx.save(model, path)

    flags, tuning = [*session.arch_flags, "--precision=fp16"], session.folder / "tuning.json"
    # The simulator has no times, so there `tune` can only list the candidates.
    budget = 0 if session.dry_run else BUDGET
    with session.alone(2 * BUDGET):
        run("saliconc", "tune", path, "-o", tuning, f"--budget={budget}", "--target=cuda", *flags)
    session.record(groups=json.loads(tuning.read_text())["groups"])
    contenders = {"untuned": Contender(flags), "tuned": Contender([*flags, f"--tuning={tuning}"])}
    Bench(session).compare(model, [], [{"x": draw((rows, width), np.float32)}], contenders)
