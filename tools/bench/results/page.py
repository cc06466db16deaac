"""The record as Markdown: the page of results, and the README's headline figures."""

import textwrap

from bench.measure import mean_speed, standard
from bench.results.record import Record, Table
from bench.results.sections import SECTIONS

# The README and the chart quote the tables from processors with these vectors.
HEADLINE_VECTORS = "AVX2"
SPEED = "Speed over the faster peer"
START = "<!-- From here, `make results` writes these figures. -->\n"
END = "<!-- Up to here. -->\n"
_NAMES = {"openvino": "OpenVINO", "torch": "PyTorch", "iree-base-compiler": "IREE"}

_INTRODUCTION = """<!-- `make results` writes this page from results.json. -->

# Results

Each table has the command and the hardware that it came from. Times on these machines vary by up to
30% from one minute to the next, so compare only within a row. [Performance](performance.md)
explains the method, and how to measure again.

**No time here is from a GPU.** CUDA figures are the simulator's. A GPU's results have
[a record of their own](gpu-check.md#the-record).

![Each engine's speed over onnxruntime's, on nine models](speed.svg)"""


def _wrap(text: str, indent: str = "") -> str:
    words = " ".join(text.split())
    return textwrap.fill(words, 100, subsequent_indent=indent, break_on_hyphens=False)


def _versions(table: Table) -> str:
    return " and ".join(f"{_NAMES.get(name, name)} {each}" for name, each in table.versions.items())


def _table(table: Table) -> list[str]:
    headings = list(table.rows[0])
    rows = [headings, ["---"] * len(headings), *([row[h] for h in headings] for row in table.rows)]
    source = f"On {table.hardware}"
    source += f", using {_versions(table)}" if table.versions else ""
    source += f", at commit `{table.commit}`" if table.commit else ""
    remarks = table.note
    if SPEED in headings and headings[0] == "Model" and (speeds := standard(table.column(SPEED))):
        mean = mean_speed(speeds)
        remarks = f"The geometric mean of the standard models is **{mean:.2f}**. {remarks}"
    return [
        _wrap(f"{source}:"),
        f"```sh\n{table.command}\n```",
        "\n".join(f"| {' | '.join(row)} |" for row in rows),
        *([_wrap(remarks)] if remarks else []),
    ]


def results(record: Record) -> str:
    blocks = [_INTRODUCTION]
    for name, section in SECTIONS.items():
        blocks += [f"## {section.title}", _wrap(section.about)]
        for table in record.tables[name].values():
            blocks += _table(table)
    return "\n\n".join(blocks) + "\n"


def _speed(record: Record) -> str:
    table = record.tables["speed"][HEADLINE_VECTORS]
    speeds = standard(table.column(SPEED))
    least, most = min(speeds, key=speeds.__getitem__), max(speeds, key=speeds.__getitem__)
    int8 = record.tables["int8"][HEADLINE_VECTORS]
    wider = record.tables["speed"]["AVX-512"]
    bf16 = record.tables["bf16"]["AVX-512"].column("Speed over fp32")["bert"]
    return f"""**Speed.** On two {table.vectors} cores in fp32, {len(speeds)} standard models run
        {mean_speed(speeds):.2f} times as fast as the faster of {_versions(table)}, as a geometric
        mean. They range from {speeds[least]:.2f} (`{least}`) to {speeds[most]:.2f} (`{most}`). Int8
        ResNet-50 runs {int8.column("Speed over onnxruntime")["resnet50, QDQ"]:.2f} times as fast as
        in {_versions(int8)}. With AVX-512 the mean is {mean_speed(wider.column(SPEED)):.2f}, beside
        {_versions(wider)}, and bf16 makes BERT-base {bf16:.2f} times as fast as fp32."""


def _memory(record: Record) -> str:
    table = record.tables["memory"][HEADLINE_VECTORS]
    ours, theirs = table.column("Salicon's peak"), table.column("onnxruntime's peak")
    lower = sum(ours[name] < theirs[name] for name in ours)
    free, limited = record.tables["memory-limit"][HEADLINE_VECTORS].rows
    return f"""**Memory.** Peak process memory is below onnxruntime's on {lower} of {len(ours)}
        models. `--memory-limit {limited["Limit"]}` fits a model that would take
        {free["Total, MiB"]} MiB, at {limited["Time over no limit"]} times the time."""


def _training(record: Record) -> str:
    table = record.tables["training"][HEADLINE_VECTORS]
    speed, ours, theirs = map(
        table.column, ("Speed over the faster", "Salicon, MiB", "PyTorch, MiB")
    )
    tuned = [each for name, each in speed.items() if name.startswith(("distilbert", "llama"))]
    memory = max(ours[name] / theirs[name] for name in ours)
    return f"""**Training.** A CPU step of DistilBERT or a small Llama, in full or with LoRA, is
        {min(tuned):.2f} to {max(tuned):.2f} times as fast as the faster of {_versions(table)} eager
        and `torch.compile`. ResNet-18's is {speed["resnet18"]:.2f} times as fast as eager. None
        takes over {memory:.0%} of PyTorch's memory."""


def _conformance(record: Record) -> str:
    table = record.tables["conformance"][""]
    cpu, cuda = table.rows
    return f"""**Conformance.** {cpu["Node cases that pass"]} of the {cpu["Node cases"]} node cases
        of {_versions(table)} pass on the CPU, and {cuda["Node cases that pass"]} on the
        simulator."""


def with_headlines(readme: str, record: Record) -> str:
    """The README, with what lies between its two marks written again."""
    before, rest = readme.split(START)
    _, after = rest.split(END)
    headlines = _speed(record), _memory(record), _training(record), _conformance(record)
    items = "\n".join(_wrap(f"- {headline}", "  ") for headline in headlines)
    return f"{before}{START}\n{items}\n\n{END}{after}"
