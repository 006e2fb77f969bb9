import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import pdflatex, simulated
from inputs import ROOT
from reading import assert_answer_first, assert_fits_a_paper, plain_opening

import causalprobe as cp
from causalprobe.reporting.blocks import Picture, Table, Text, section, unfolded
from causalprobe.reporting.render import write_document
from causalprobe.study.report import figures
from causalprobe.study.report.sections import report_blocks
from causalprobe.study.stored import load_results

DATASET = "<script>alert(1)</script> $x^$ 100% _a|b & c"
ARM = "=cmd() \\input{x} *$\\bad$*"


@pytest.fixture(scope="module")
def analysis(tmp_path_factory):
    table = simulated(cp.Truth(violate=["A4"]), items=30)
    table = table.replace(
        {"dataset": {"dataset-1": DATASET}, "intervention": {"verb-spherical": ARM}}
    )
    return cp.analyze(table, tmp_path_factory.mktemp("report"), draws=20)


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
    assert r"\label{tab:sizes}" in (paper / "tables" / "sizes.tex").read_text()
    assert_fits_a_paper(paper)
    assert int(re.search(r"\((\d+) pages", pdflatex(paper / "report.tex"))[1]) < 25


def test_markdown_keeps_text_as_text(tmp_path):
    blocks = [section("More", [Text(f"{DATASET} β_s")])]
    markdown = write_document(blocks, "Title", tmp_path, "markdown").read_text()
    assert "<script>" not in markdown and r"\$x^\$ 100% \_a\|b &amp; c β<sub>s</sub>" in markdown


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


def test_the_evidence_has_each_radius_template_and_dataset_and_the_conventional_tests():
    blocks = list(unfolded(report_blocks(load_results(ROOT / "reports" / "default"))))
    pictures = {x.name for x in blocks if isinstance(x, Picture)}
    assert {"alpha-ratios-by-radius", "effect-by-template"} <= pictures
    headers = [set(x.header) for x in blocks if isinstance(x, Table)]
    assert any({"Clustered p", "Paired t p", "Wilcoxon p"} <= header for header in headers)
    assert any({"Dataset", "Assumption", "Verdict"} <= header for header in headers)


@pytest.mark.heavy
def test_results_print_in_a_terminal_and_a_notebook(analysis, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    assert "Report: " in repr(analysis) and len(repr(analysis).splitlines()) <= 60
    assert 'class="lead"' in analysis._repr_html_() and "<html" not in analysis._repr_html_()
    converged = replace(analysis.fit, diagnostics=analysis.fit.diagnostics | {"converged": True})
    for result in (analysis, converged):  # a fit that did not converge opens with its warning
        assert plain_opening(result._blocks()) and result.plot().axes and "95" in result.to_latex()


@pytest.mark.parametrize("change", [{"prob": 0.5}, {"prob": float("nan")}])
def test_a_table_that_supports_nothing_still_gets_a_report(change, tmp_path):
    analysis = cp.analyze(simulated(datasets=2, items=5).iloc[:, :11].assign(**change), tmp_path)
    assert not analysis.parameters["identified"].any()
    assert "A6 was not fitted" in analysis.report.read_text()
