"""A plan: its figures, its text, and its page as a browser sees it."""

import ast
import linecache
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fusejit
from benchmarks.programs.core import blur, jacobi
from tests.api.test_pipelines import tiled

IMAGE = np.zeros((66, 130), np.float32)
MARKUP = "</pre></title><script>document.title='ran'</script><img src=x>"


def sharpen(image):
    rows = image[:, 1:] + image[:, :-1]
    ranked = np.sort(rows * rows)
    return ranked * 2


def test_kernel_figures():
    plan = fusejit.fuse(blur, backend="cuda", schedule=tiled).explain(IMAGE)
    (kernel,) = plan.kernels
    assert isinstance(plan, fusejit.Plan) and isinstance(kernel, fusejit.Kernel)
    assert (kernel.grid, kernel.block, kernel.shared_bytes) == ((4, 8, 1), (32, 8, 1), 1280)
    assert kernel.buffers["rows"] == fusejit.Buffer("shared", (10, 32), ((0, 2), (0, 0)))
    assert ast.dump(ast.parse(kernel.source)) == ast.dump(ast.parse(ast.unparse(kernel.tree)))
    assert not plan.library_calls


def test_explaining_compiles_nothing_and_changes_no_argument():
    def settle(u):
        while u.max() > 1:
            u /= 2

    u, before = np.linspace(0, 8, 999), fusejit.stats()
    plan = fusejit.fuse(settle, backend="cpu").explain(u)
    assert fusejit.stats() == before
    assert_array_equal(u, np.linspace(0, 8, 999))
    assert plan.kernels
    assert [loop.is_compiled for loop in plan.loops] == [True]


def test_explaining_a_method_leaves_its_object_as_it_was():
    class Solver:
        def __init__(self):
            self.u, self.t = np.ones(4), 0.0

        @fusejit.fuse(backend="cpu")
        def step(self):
            self.previous, self.u = self.u, self.u * 2
            self.t += 0.5

    solver = Solver()
    before = vars(solver).copy()
    assert len(solver.step.explain().kernels) == 1
    assert vars(solver) == before and solver.u is before["u"]


def test_a_rolled_loop_counts_each_trip():
    u = np.zeros((512, 512), np.float32)
    text = str(fusejit.fuse(jacobi, backend="cpu").explain(u))
    # Each step has three sums, a product and a copy: 13 passes over the interior.
    assert f"against {20 * 13 * 510 * 510 * 4 / 2**20:.1f} MiB in NumPy" in text


def test_text():
    text = str(fusejit.fuse(blur, backend="cuda", schedule=tiled).explain(IMAGE))
    assert text.startswith("blur on cuda: 1 kernel, no library calls\n")
    assert "Kernel 1: blur (grid 4 x 8 x 1, block 32 x 8 x 1, 1.2 KiB shared, 1 launch)" in text
    assert re.search(r"rows +shared +10 x 32 +halo 0\+2, 0\+0", text)
    assert "rows.compute_at(" in text


def test_library_calls_have_a_line_and_a_reason():
    plan = fusejit.fuse(sharpen, backend="cpu").explain(IMAGE)
    (call,) = plan.library_calls
    assert (call.name, call.line.number) == ("numpy.sort", sharpen.__code__.co_firstlineno + 2)
    assert len(plan.kernels) == 2
    assert call.reason and f"(test_explain.py:{call.line.number}): {call.reason}" in str(plan)


def test_a_function_with_no_array_work():
    plan = fusejit.fuse(lambda a: a[1:], backend="cpu").explain(IMAGE)
    assert str(plan) == "<lambda> on cpu: no kernels, no library calls"


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_the_printed_schedule_gives_the_same_kernel(backend):
    plan = fusejit.fuse(blur, backend=backend).explain(IMAGE)
    pasted = {}
    exec(plan.schedule, pasted)
    again = fusejit.fuse(blur, backend=backend, schedule=pasted["schedule"]).explain(IMAGE)
    assert again.kernels[0].source == plan.kernels[0].source


class Page(HTMLParser):
    """Each element's tag, attributes and text."""

    def __init__(self, html):
        super().__init__()
        self.elements, self._open = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append({"tag": tag, "text": "", "class": "", **dict(attributes)})
        if tag != "meta":
            self._open.append(self.elements[-1])

    def handle_endtag(self, tag):
        assert self._open.pop()["tag"] == tag

    def handle_data(self, data):
        for element in self._open:
            element["text"] += data

    def find(self, name):
        return [e for e in self.elements if name in (e["tag"], *e["class"].split())]


@pytest.fixture
def html():
    pytest.importorskip("jinja2")
    return lambda plan: Page(plan._repr_html_())


def test_lines_are_marked_by_where_their_work_went(html):
    page = html(fusejit.fuse(sharpen, backend="cpu").explain(IMAGE))
    assert [marks["text"] for marks in page.find("marks")] == ["", "1", "1library", "2"]
    assert page.find("text")[1]["text"] == "    rows = image[:, 1:] + image[:, :-1]"
    assert page.find("td")[0]["text"] == "numpy.sort"


def test_tiles_are_drawn_to_scale(html):
    plan = fusejit.fuse(blur, backend="cuda", schedule=tiled).explain(IMAGE)
    page = html(plan)
    (halo,), (interior,) = page.find("halo"), page.find("interior")
    cell = float(halo["width"]) / 32
    assert (float(halo["height"]), float(interior["height"])) == (10 * cell, 8 * cell)
    assert page.find("source")[0]["text"] == plan.kernels[0].source
    assert len(page.find("edge")) == 2


def test_a_function_whose_source_is_gone(html):
    page = html(fusejit.fuse(eval("lambda a: a + 1"), backend="cpu").explain(IMAGE))
    assert not page.find("listing")
    assert page.find("source")


@pytest.fixture
def plan_with_markup(monkeypatch):
    """As if typed in a notebook, with markup in the file's name, the source and the name."""
    source = f"def step(温度):\n    note = {MARKUP!r}\n    return np.sort(温度 + 1) * 2\n"
    file = "<img src=cell>"
    monkeypatch.setitem(linecache.cache, file, (0, None, source.splitlines(True), file))
    namespace = {"np": np}
    exec(compile(source, file, "exec"), namespace)
    namespace["step"].__name__ = MARKUP
    return fusejit.fuse(namespace["step"], backend="cuda").explain(IMAGE)


def assert_markup_is_text(page):
    assert not page.find("script") and not page.find("img") and not page.find("link")
    assert not any({"src", "href"} & element.keys() for element in page.elements)
    assert page.find("h1")[0]["text"] == MARKUP
    assert repr(MARKUP) in page.find("listing")[0]["text"]
    assert "温度" in page.find("graph")[0]["text"]


def test_users_text_stays_text(html, plan_with_markup):
    assert_markup_is_text(html(plan_with_markup))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_saved_page_in_a_browser(html, plan_with_markup, tmp_path):
    path = tmp_path / "a plan.html"
    plan_with_markup.save_html(path)
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    options = ["--headless", "--no-sandbox", f"--user-data-dir={tmp_path / 'profile'}", *offline]
    browser = subprocess.run(
        ["chromium", *options, "--dump-dom", path.as_uri()],
        capture_output=True,
        check=True,
        encoding="utf-8",
    )
    page = Page(browser.stdout)
    assert_markup_is_text(page)
    assert page.find("title")[0]["text"] == f"Plan of {MARKUP}"
    assert len(page.find("kernel")) == 2
