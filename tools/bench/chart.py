"""Draws each engine's speed on each model."""

from collections.abc import Mapping
from pathlib import Path


def draw(times: Mapping[str, Mapping[str, float]], title: str, path: Path) -> None:
    """`times` is by model and then by engine. Bars are speeds over the second engine's."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    engines = list(next(iter(times.values())))
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    axes = figure.subplots()
    width = 0.8 / len(engines)
    colours = ["#1f6feb", "#8c959f", "#c8d1da"]
    for place, (engine, colour) in enumerate(zip(engines, colours, strict=False)):
        speeds = [row[engines[1]] / row[engine] for row in times.values()]
        centres = [model + (place + 0.5) * width - 0.4 for model in range(len(times))]
        bars = axes.bar(centres, speeds, width, label=engine, color=colour)
        if place == 0:
            axes.bar_label(bars, fmt="%.2f")
    axes.set_xticks(range(len(times)), list(times))
    axes.set(title=title, ylabel=f"Speed over {engines[1]}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper left")
    path.parent.mkdir(parents=True, exist_ok=True)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "salicon"}):
        figure.savefig(
            path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None
        )
