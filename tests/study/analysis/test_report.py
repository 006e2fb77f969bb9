import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import pdflatex, simulated
from inputs import ROOT

import causalprobe as cp
from causalprobe.reporting.blocks import Picture, Text, section, unfolded
from causalprobe.reporting.render import write_document
from causalprobe.study.report import figures
from causalprobe.study.report.sections import report_blocks
from causalprobe.study.stored import load_results

DATASET = "<script>alert(1)</script> $x^$ 100% _a|b"
ARM = "=cmd() \\input{x} *$\\bad$*"


@pytest.fixture(scope="module")
def analysis(tmp_path_factory):
    table = simulated(cp.Truth(violate=["A4"]), items=30)
    table = table.replace(
        {"dataset": {"dataset-1": DATASET}, "intervention": {"verb-spherical": ARM}}
    )
    return cp.analyze(table, tmp_path_factory.mktemp("report"), draws=20)


@pytest.fixture(scope="module")
def visit():
    """Opens a report at a width, and fails on anything that it logs or fetches."""
    chromium = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if chromium is None:
        assert not os.environ.get("CI"), "CI installs Chromium"
        pytest.skip("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    problems = []

    def opened(report, width):
        page = browser.new_page(viewport={"width": width, "height": 720})
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "request",
            lambda r: r.url.startswith(("data:", report.as_uri())) or problems.append(r.url),
        )
        page.goto(report.as_uri())
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking"]
        )
        yield opened
        browser.close()
    assert not problems


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")


def assert_answer_first(page, width):
    assert 1 <= page.locator("main > p.lead").count() <= 5
    assert page.locator("main > :first-child").get_attribute("class") == "lead"
    assert page.locator("img:visible").count() == 1 and page.locator("table:visible").count() == 0
    assert len(page.inner_text("body").split()) <= 1200
    unfold(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("script").count() == 0
    rows = page.locator("tr:has(.mark:text-is('inconclusive'))").all_inner_texts()
    assert all(len(row.partition("inconclusive")[2].split()) >= 4 for row in rows)
    return rows


@pytest.mark.parametrize("width", [1280, 390])
@pytest.mark.heavy
def test_the_study_opens_offline_with_its_answer(analysis, visit, width):
    page = visit(analysis.report, width)
    assert "did not converge" in page.inner_text("body")
    assert "inside and outside the subspace add up" in page.inner_text("body")  # A4, in words
    assert assert_answer_first(page, width)
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) >= 13 and min(widths) > 300
    assert DATASET in page.inner_text("body") and "β_s" not in page.inner_text("body")


def test_any_table_gets_the_same_look(visit, tmp_path):
    table = pd.DataFrame(
        {"head": np.arange(240) % 12, "x": np.random.default_rng(0).normal(size=240)}
    )
    cp.paired_test(
        table.assign(x=table["x"] + 3 * (table["head"] == 7)), tmp_path, outcome="x", by="head"
    )
    page = visit(tmp_path / "tests.html", 390)
    assert "head 7" in page.inner_text("main > :first-child")
    assert len(assert_answer_first(page, 390)) == 11


@pytest.fixture(scope="module")
def paper(analysis, tmp_path_factory):
    return cp.report(
        analysis.report.parent, tmp_path_factory.mktemp("paper"), format="latex"
    ).parent


@pytest.mark.heavy
def test_latex_keeps_text_as_text(paper):
    latex = (paper / "report.tex").read_text()
    assert r"\input" not in latex and r"{\textbackslash}input\{x\} {*}\$" in latex
    assert latex.isascii()  # nothing that pdflatex lacks
    assert r"\ensuremath{\beta}_s" in latex and r"\_s" not in latex
    files = re.findall(r"figures/[\w.-]+", latex)
    assert len(files) > 10 and all((paper / name).stat().st_size > 1000 for name in files)


@pytest.mark.heavy
def test_a_paper_can_input_each_table_and_the_methods(paper):
    names = sorted(path.stem for path in (paper / "tables").iterdir())
    assert names == ["alpha-ratios", "assumptions", "datasets", "parameters", "sizes"]
    body = "".join(rf"\input{{tables/{name}}}\ref{{tab:{name}}}" for name in names)
    (paper / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}\input{{methods}}{body}\end{{document}}"
    )
    pdflatex(paper / "paper.tex")
    log = pdflatex(paper / "paper.tex")
    assert "undefined" not in log and not re.search(r"Overfull \\hbox \(\d\d", log)
    assert int(re.search(r"\((\d+) pages", pdflatex(paper / "report.tex"))[1]) < 25


def test_markdown_keeps_text_as_text(tmp_path):
    blocks = [section("More", [Text(f"{DATASET} β_s")])]
    markdown = write_document(blocks, "Title", tmp_path, "markdown").read_text()
    assert "<script>" not in markdown and r"\$x^\$ 100% \_a\|b β<sub>s</sub>" in markdown


@pytest.mark.parametrize(
    ("draw", "tip"), [(figures.ratios, (1, 1)), (figures.ratios_by_radius, (4, 1))]
)
def test_an_interval_with_no_bound_runs_to_the_edge(draw, tip):
    rows = pd.DataFrame(
        {"radius": [2, 4], "ratio": [0.9, 1.1], "ratio_low": [0.8, 0.7], "ratio_high": [1, np.inf]}
    )
    ax = draw(rows.assign(intervention="arm"), (0.8, 1.25)).axes[0]
    assert [arrow.xy for arrow in ax.texts] == [tip]
    lengths = [np.abs(b - a).sum() for a, b in ax.collections[0].get_segments()]
    assert lengths == pytest.approx([0.2, 0.4])


def test_a_run_of_several_radii_shows_each():
    blocks = unfolded(report_blocks(load_results(ROOT / "reports" / "default")))
    assert "alpha-ratios-by-radius" in [x.name for x in blocks if isinstance(x, Picture)]


@pytest.mark.heavy
def test_results_print_in_a_terminal_and_a_notebook(analysis, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    assert "Report: " in repr(analysis) and len(repr(analysis).splitlines()) <= 24
    assert 'class="lead"' in analysis._repr_html_() and "<html" not in analysis._repr_html_()


@pytest.mark.parametrize("change", [{"prob": 0.5}, {"prob": float("nan")}])
def test_a_table_that_supports_nothing_still_gets_a_report(change, tmp_path):
    analysis = cp.analyze(simulated(datasets=2, items=5).iloc[:, :11].assign(**change), tmp_path)
    assert not analysis.parameters["identified"].any()
    assert "A6 was not fitted" in analysis.report.read_text()
