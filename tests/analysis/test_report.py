import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import simulated
from inputs import ROOT

import causalprobe as cp
from causalprobe.reporting import figures

DATASET = "<script>alert(1)</script> $x^$ 100% _a|b"
ARM = "=cmd() \\input{x} *$\\bad$*"


@pytest.fixture(scope="module")
def analysis(tmp_path_factory):
    table = simulated(cp.Truth(violate=["A4"]), items=30)
    table = table.replace(
        {"dataset": {"dataset-1": DATASET}, "intervention": {"verb-spherical": ARM}}
    )
    return cp.analyze(table, tmp_path_factory.mktemp("report"), draws=20)


def test_it_opens_offline_in_a_browser(analysis):
    chromium = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if chromium is None:
        assert not os.environ.get("CI"), "CI installs Chromium"
        pytest.skip("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    problems = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking"]
        )
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on(
            "request",
            lambda r: (
                r.url.startswith(("data:", analysis.report.as_uri())) or problems.append(r.url)
            ),
        )
        page.goto(analysis.report.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 1280
        assert page.evaluate(
            "[...document.querySelectorAll('.scroll')].every(d => d.scrollWidth <= d.clientWidth)"
        )
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) >= 13 and min(widths) > 300
        assert page.locator("script").count() == 0
        assert DATASET in page.locator("table.grid").inner_text()
        assert "did not converge" in page.locator("main > :first-child").inner_text()
        marked = page.locator("table.answers tbody tr td:last-child").all_inner_texts()
        assert ["A4" in cell for cell in marked] == [True, True, True, False, True]
        browser.close()
    assert not problems


def test_markdown_and_latex_keep_text_as_text(analysis, tmp_path):
    markdown = cp.report(analysis.report.parent, tmp_path, format="markdown").read_text()
    assert "<script>" not in markdown and r"\$x^\$ 100% \_a\|b" in markdown
    latex = cp.report(analysis.report.parent, tmp_path, format="latex").read_text()
    assert r"\input" not in latex and r"\$x{\textasciicircum}\$ 100\% \_a" in latex
    assert latex.isascii()  # nothing that pdflatex lacks
    files = re.findall(r"figures/[\w.-]+", markdown + latex)
    assert len(files) > 20 and all((tmp_path / name).stat().st_size > 1000 for name in files)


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


def test_a_run_of_several_radii_shows_each(tmp_path):
    assert "alpha-ratios-by-radius" in (
        cp.report(ROOT / "reports" / "default", tmp_path, format="markdown").read_text()
    )


def test_results_print_in_a_terminal_and_a_notebook(analysis):
    assert "Report: " in repr(analysis) and "violated" in repr(analysis)
    assert "<table" in analysis._repr_html_() and "<html" not in analysis._repr_html_()


@pytest.mark.parametrize("change", [{"prob": 0.5}, {"prob": float("nan")}])
def test_a_table_that_supports_nothing_still_gets_a_report(change, tmp_path):
    analysis = cp.analyze(simulated(datasets=2, items=5).iloc[:, :11].assign(**change), tmp_path)
    assert not analysis.parameters["identified"].any()
    assert "A6 was not fitted" in analysis.report.read_text()
