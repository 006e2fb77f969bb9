"""Every tool's report, from stored tables with long and odd labels."""

import shutil
from dataclasses import replace

import pandas as pd
import pytest
from helpers import RELEASED, pdflatex, simulated
from inputs import REPORTS
from matplotlib.figure import Figure
from reading import assert_answer_first, assert_fits_a_paper, plain_opening

import causalprobe as cp
from causalprobe.circuits.report import CLAIMS
from causalprobe.files.destination import Destination
from causalprobe.patching.report import EFFECTS
from causalprobe.patching.stored import upgraded
from causalprobe.reporting.blocks import Table, Text, opening
from causalprobe.reporting.stored import Published
from causalprobe.steering.report import FILES as STEERING
from causalprobe.study.report.sweep import SWEEP

ODD = "a_b 100% & <b>c</b> $x$ " + "a rather long name " * 4 + "x" * 50


def republished(files, table, record, folder, **labels):
    record = {name: x for name, x in record.items() if name not in ("shape", "fingerprint")}
    record |= {"format_version": files.version, "model": record["model"] | {"name": "a_b&c%"}}
    table = table.replace({column: {old: ODD} for column, old in labels.items()})
    return Published(
        **replace(files, others=()).publish(Destination(folder), "html", table, record)
    )


def patch(folder):
    table, record = EFFECTS.read(REPORTS / "patch" / "role-subspaces-bert")
    table = upgraded(table, record["format_version"])
    return republished(EFFECTS, table, record, folder, region="noun", subspace="means")


def circuit(folder):
    return republished(CLAIMS, *CLAIMS.read(RELEASED / "claims-v1"), folder, group="name movers")


def steer(folder):
    stored = STEERING.read(REPORTS / "steer" / "sentiment-gpt2")
    return republished(STEERING, *stored, folder, site=stored[0]["site"][0])


def sweep(folder):
    stored = SWEEP.read(REPORTS / "sweep")
    return republished(SWEEP, *stored, folder, intervention="match-subject")


def paired(folder):
    table = pd.DataFrame({"head": [ODD, "b", "c"] * 20, "x": [x % 7 - 3.0 for x in range(60)]})
    table["x"] += table["head"].map({ODD: 9, "b": 0.7, "c": 0})
    return cp.paired_test(table, folder, outcome="x", by="head")


def evaluate(folder):
    """As the last release wrote it, with no record."""
    shutil.copytree(RELEASED / "evaluate-v2", folder, dirs_exist_ok=True)
    cp.report(folder)


def study(folder):
    table = simulated(cp.Truth(alpha_ratio={"verb-spherical": 3.0}), items=20)
    return cp.compare(table.replace({"intervention": {"verb-spherical": ODD}}), folder)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A tool's folder and its result, made once."""
    known = {}

    def get(tool):
        if tool not in known:
            folder = tmp_path_factory.mktemp(tool.__name__)
            known[tool] = folder, tool(folder)
        return known[tool]

    return get


# The study's page and LaTeX are tested beside its fit, in tests/study.
TOOLS = [patch, circuit, steer, sweep, paired, evaluate]


def by_level(folder):
    table = pd.concat([simulated(items=12).assign(layer=layer) for layer in (1, 2)])
    return cp.compare(table, by="layer")


def check(folder):
    return cp.check(simulated(items=12))


def power(folder):
    return cp.power(simulated(items=12, datasets=1), simulations=10, intervention="match-subject")


@pytest.mark.parametrize(
    "tool", [patch, circuit, steer, sweep, paired, study, by_level, check, power]
)
def test_a_result_has_a_plain_opening_a_figure_and_a_table(made, tool):
    _, result = made(tool)
    first = plain_opening(result._blocks())[0]
    assert result.summary() == repr(result) and result.summary().split()[:3] == first.split()[:3]
    assert isinstance(figure := result.plot(), Figure) and figure.axes[0].has_data()
    assert result.to_latex().startswith(r"\begin{table}") and r"\midrule" in result.to_latex()


def test_levels_with_different_datasets_each_show_their_own():
    table = simulated(items=8, datasets=2)
    printed = cp.check(table.assign(part=table["dataset"]), by="part").summary()
    assert all(f"The assumptions, for {name}" in printed for name in table["dataset"].unique())


def test_a_notebook_shows_the_answer_the_figure_and_the_table(made):
    _, result = made(paired)
    assert all(tag in result._repr_html_() for tag in ('class="lead"', "<img", "<table"))
    assert result.plot()._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "sentence", ["word " * 36, "It is high; it is low.", "It covers nouns, verbs and probes."]
)
def test_the_check_refuses_a_long_sentence_and_a_list(sentence):
    with pytest.raises(AssertionError):
        plain_opening(opening([[sentence]]))


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.heavy
def test_a_page_fits_a_laptop_and_a_phone(made, visit, tool):
    (path,) = made(tool)[0].glob("*.html")
    for width in (1280, 390):
        page = visit(path, width)
        plain_opening([Text(x, "lead") for x in page.locator("p.lead").all_inner_texts()])
        assert_answer_first(page, width)
        assert "a_b 100% & <b>c</b>" in page.inner_text("body")


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.heavy
def test_latex_compiles_and_fits_a_paper(made, tool, tmp_path):
    report = cp.report(made(tool)[0], tmp_path, format="latex")
    tables = "".join(path.read_text() for path in (tmp_path / "tables").iterdir())
    assert r"a\_b 100\% \&" in tables and r"95\%" in tables
    pdflatex(report)
    assert_fits_a_paper(tmp_path)


def test_a_test_is_drawn_again_as_it_was_and_its_methods_are_complete(made, tmp_path):
    folder, _ = made(paired)
    assert cp.report(folder, tmp_path).read_bytes() == (folder / "tests.html").read_bytes()
    text = cp.report(folder, tmp_path, format="markdown").read_text("utf-8")
    assert all(
        x in text for x in ("3 tests of x, each on 20 units", "jackknife", "was causalprobe")
    )


@pytest.mark.parametrize("name", ["test-v2", "written-v1"])
def test_a_released_folder_renders_without_a_record(name, tmp_path):
    folder = shutil.copytree(
        RELEASED / name, tmp_path / "in", ignore=shutil.ignore_patterns("sweep.*")
    )
    text = cp.report(folder, tmp_path, format="markdown").read_text("utf-8")
    assert "95% interval" in text and "No versions were recorded" in text


def test_a_new_test_removes_its_own_old_report_but_not_another_tools(made, tmp_path):
    for guest in (False, True):
        folder = tmp_path / str(guest)
        if guest:
            shutil.copytree(made(circuit)[0], folder)
        cp.paired_test(pd.DataFrame({"x": [1, 2, 4]}), folder, outcome="x")
        report = cp.report(folder, format="markdown")
        cp.paired_test(pd.DataFrame({"x": [1, 2, 5]}), folder, outcome="x")
        assert report.exists() == guest


def test_a_map_says_where_its_used_sites_lie():
    effects, record = EFFECTS.read(REPORTS / "patch" / "role-gpt2")
    effects = upgraded(effects, record["format_version"]).assign(verdict="unused")
    used = effects["site"].isin(["embed", "L0.resid", "L1.resid", "L4.resid"])
    effects.loc[used & (effects["region"] == "link"), "verdict"] = "used"
    (table,) = (
        x for x in EFFECTS.document(effects, record) if isinstance(x, Table) and x.name == "regions"
    )
    assert [row[:3] for row in table.rows] == [["link", "4 of 13", "embed, L0–L1, L4"]]


def test_few_clusters_are_a_column_and_no_warning():
    for count, risk in ((20, "items"), (200, "")):
        result = cp.paired_test(pd.DataFrame({"x": [x % 5 for x in range(count)]}), outcome="x")
        assert list(result.tests["skew_risk"]) == [risk] and not result.notes
