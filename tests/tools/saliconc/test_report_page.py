"""--report FILE.html, as a browser shows it."""

import html
import json
import re
import shutil
import subprocess

import pytest

from support import compile_library
from support.compiler import to_proto

NAME = '</script><img src=x onerror=alert(1)><!-- & "quoted" $& é'
# Presses the FLOPs heading twice, and writes down what the page then holds.
PROBE = """<script>
const texts = selector => [...document.querySelectorAll(selector)].map(it => it.textContent);
const seen = { orders: [texts("td:first-child")], nodes: texts("td:last-child"),
  boxes: texts(".buffer title"), hot: texts(".hot title"), peak: texts("text.peak"),
  images: document.images.length };
for (const press of [1, 2]) {
  [...document.querySelectorAll("th button")].find(it => it.textContent === "FLOPs").click();
  seen.orders.push(texts("td:first-child"));
}
document.body.appendChild(document.createElement("output")).textContent = JSON.stringify(seen);
</script>"""


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    model = to_proto("""
        chain (float[64,16] x, float[16,32] u, float[32,128] v, float[128,1] w) => (float[64,1] y) {
            a = MatMul(x, u)  b = MatMul(a, v)  y = MatMul(b, w)
        }""")
    model.graph.node[0].name = NAME
    folder = tmp_path_factory.mktemp("page")
    compile_library(model, "cpu", folder / "libchain.so", "--report", folder / "report.html")
    return folder / "report.html"


def test_the_page_needs_no_other_file_and_no_name_can_end_its_data(page):
    text = page.read_text()
    assert not re.search(r"https?:|<link|<img|\bsrc=\"", text)
    data = re.search(r'<script id="report" type="application/json">(.*?)</script>', text)[1]
    assert NAME in [buffer["name"] for buffer in json.loads(data)["buffers"]]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_draws_the_arena_sorts_the_kernels_and_shows_names_as_text(page):
    probed = page.with_name("probed.html")
    probed.write_text(page.read_text().replace("</body>", PROBE + "</body>"))
    # Its sandbox does not start as root, nor in most containers.
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
    command = ["chromium", *flags, f"--user-data-dir={page.parent / 'profile'}", probed.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    seen = json.loads(html.unescape(re.search("<output>(.*)</output>", dom)[1]))

    assert seen["images"] == 0
    assert f"MatMul '{NAME}'" in seen["nodes"]
    assert any(box.startswith(NAME) for box in seen["hot"])
    assert len(seen["hot"]) < len(seen["boxes"])
    given, descending, ascending = seen["orders"]
    assert given == sorted(given, key=int)
    heaviest = str(len(given) - 2)
    assert descending[0] == ascending[-1] == heaviest
    assert re.fullmatch(rf"peak: [\d.]+ KiB at kernel {heaviest}", *seen["peak"])
