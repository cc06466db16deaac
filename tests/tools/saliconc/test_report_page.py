"""--report FILE.html, as a browser shows it."""

import html
import json
import re
import shutil
import subprocess

import pytest

from support import compile_library
from support.compiler import to_proto
from support.tiny_models import STEP, STEP_FLAGS

NAME = '</script><img src=x onerror=alert(1)><!-- & "quoted" $& é'
# Presses the FLOPs heading twice, and writes down what the page then holds.
PROBE = """<script>
const texts = selector => [...document.querySelectorAll(selector)].map(it => it.textContent);
const seen = { orders: [texts("td:first-child")], nodes: texts("td:last-child"),
  boxes: texts(".buffer title"), hot: texts(".hot title"), peak: texts("text.peak"),
  labels: texts("#sizes dt"), sizes: texts("#sizes dd"), images: document.images.length };
for (const press of [1, 2]) {
  [...document.querySelectorAll("th button")].find(it => it.textContent === "FLOPs").click();
  seen.orders.push(texts("td:first-child"));
}
document.body.appendChild(document.createElement("output")).textContent = JSON.stringify(seen);
</script>"""


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    model = to_proto("""
        chain (float[64,16] x, float[16,16] t, float[16,32] u, float[32,128] v, float[128,1] w)
            => (float[64,1] y) {
            s = MatMul(x, t)  a = MatMul(s, u)  b = MatMul(a, v)  y = MatMul(b, w)
        }""")
    model.graph.node[1].name = NAME
    folder = tmp_path_factory.mktemp("page")
    compile_library(model, "cpu", folder / "libchain.so", "--report", folder / "report.html")
    return folder / "report.html"


def data_of(page):
    script = r'<script id="report" type="application/json">(.*?)</script>'
    return json.loads(re.search(script, page.read_text())[1])


def test_the_page_needs_no_other_file_and_no_name_can_end_its_data(page):
    assert not re.search(r"https?:|<link|<img|\bsrc=\"", page.read_text())
    assert NAME in [buffer["name"] for buffer in data_of(page)["buffers"]]


def seen_in_browser(page):
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    probed = page.with_name("probed.html")
    probed.write_text(page.read_text().replace("</body>", PROBE + "</body>"))
    # Its sandbox does not start as root, nor in most containers.
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
    command = ["chromium", *flags, f"--user-data-dir={page.parent / 'profile'}", probed.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    return json.loads(html.unescape(re.search("<output>(.*)</output>", dom)[1]))


@pytest.mark.slow
def test_a_browser_draws_the_arena_sorts_the_kernels_and_shows_names_as_text(page):
    seen = seen_in_browser(page)
    assert seen["images"] == 0
    assert f"MatMul '{NAME}'" in seen["nodes"]
    assert any(box.startswith(NAME) for box in seen["hot"])
    assert len(seen["hot"]) < len(seen["boxes"])
    given, descending, ascending = seen["orders"]
    assert given == sorted(given, key=int)
    heaviest = str(len(given) - 2)
    assert descending[0] == ascending[-1] == heaviest
    assert re.fullmatch(rf"peak: [\d.]+ KiB at kernel {heaviest}", *seen["peak"])


@pytest.mark.slow
def test_the_summary_counts_the_variables_of_a_training_library(tmp_path):
    page = tmp_path / "report.html"
    compile_library(STEP, "cpu", tmp_path / "libstep.so", "--report", page, *STEP_FLAGS)
    seen = seen_in_browser(page)
    variables = data_of(page)["variables_bytes"]
    assert seen["sizes"][seen["labels"].index("Variables")] == f"{variables} B"
