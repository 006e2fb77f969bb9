"""A result table reads the same after a spreadsheet or R has saved it, or the cause is named."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import RELEASED, simulated

import causalprobe as cp
from causalprobe.files.results import Columns, read_csv, write_csv
from causalprobe.patching.report import EFFECTS
from causalprobe.study.stored import load_results

COLUMNS = Columns(labels=["word"], texts=["reason"], numbers=["x", "n"], flags=["primary"])
TABLE = pd.DataFrame(
    {
        "word": ["=1+1", "'-y", "NA", "007", " a\r\nb\r", ""],
        "reason": ["", "why", "", "", "", ""],
        "primary": [True, False] * 3,
        "n": range(6),
        "x": [0.125, np.nan, -0.5, np.inf, 1 / 3, 0.25],
    }
)


@pytest.fixture
def path(tmp_path):
    write_csv(tmp_path / "t.csv", TABLE)
    return tmp_path / "t.csv"


def test_it_reads_back_exactly(path):
    pd.testing.assert_frame_equal(read_csv(path, COLUMNS), TABLE, check_exact=True)
    write_csv(path, TABLE[:0])
    assert read_csv(path, COLUMNS).shape == (0, 5)


def test_a_name_with_a_capital_keeps_its_kind(path):
    write_csv(path, table := pd.DataFrame({"Delta": [0.5], "Mine": ["007"]}))
    columns = Columns(labels=[], texts=[], numbers=["Delta"], any_label=True)
    pd.testing.assert_frame_equal(read_csv(path, columns), table)


def test_no_cell_or_name_is_written_as_a_formula(path):
    write_csv(path, pd.DataFrame({"=a": ["@b", "+c", "-d"]}))
    assert path.read_text().split() == ["'=a", "'@b", "'+c", "'-d"]


SAVED = {
    "R": lambda t: t.replace({"reason": {"": None}}).to_csv(na_rep="NA"),
    "German": lambda t: t.assign(primary=["WAHR", "FALSCH"] * 3).to_csv(
        index=False, sep=";", decimal=",", lineterminator="\r\n"
    ),
    "percentages": lambda t: t.assign(x=["12.5%", "", "-50%", "Inf", 1 / 3, "25%"]).to_csv(),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_copy_that_was_saved_again_reads_the_same(path, way):
    path.write_text(
        SAVED[way](TABLE.assign(word=["'=1+1", "''-y", *TABLE["word"][2:]])), newline=""
    )
    pd.testing.assert_frame_equal(read_csv(path, COLUMNS), TABLE)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"reason", b"why", "column 'why' that was added or renamed"),
        (b"0.125", b"#DIV/0!", "line 2, column x: '#DIV/0!' is not a number"),
        (b"False", b"perhaps", "line 3, column primary: 'perhaps' is neither"),
        (b"0.25\n", b"0.2", "may be cut short"),
        (b"007,", b"00", "4 cells under 5"),
    ],
)
def test_an_edit_is_named(path, old, new, message):
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(cp.InputError, match=message):
        read_csv(path, COLUMNS)


@pytest.mark.parametrize("run", ["run-v1", "run-v2"])
def test_released_results_read_as_pandas_reads_them(run):
    for name, table in load_results(RELEASED / run).tables.items():
        theirs = pd.read_csv(RELEASED / run / f"{name}.csv")
        pd.testing.assert_frame_equal(table.mask(table == ""), theirs, check_dtype=False)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda t: t.drop(columns="verdict"), "lost or gained"),
        (lambda t: t.assign(dataset=["other", *t["dataset"][1:]]), "lost or gained"),
        (lambda t: t.assign(verdict=t["verdict"].str.title()), "has had its text edited"),
    ],
)
def test_an_edit_shows_in_results_that_have_no_fingerprint(edit, message, tmp_path):
    path = shutil.copytree(RELEASED / "run-v1", tmp_path / "run") / "comparisons.csv"
    edit(pd.read_csv(path)).to_csv(path, index=False)
    with pytest.raises(cp.InputError, match=message):
        cp.report(path.parent)


def test_a_report_refuses_words_that_were_edited(tmp_path):
    samples, study = simulated(datasets=2, items=4, subjects=4), tmp_path / "study"
    cp.compare(samples, study, against=samples.assign(prob=samples["prob"] ** 2))
    cp.check(samples, study)
    assert len(load_results(study).tables["differences"])
    patch = shutil.copytree(RELEASED / "patch-v2", tmp_path / "patch")
    table, record = EFFECTS.read(patch)
    marked = record | {"fingerprint": EFFECTS.columns.fingerprint(table)}
    (patch / "effects.json").write_text(json.dumps(marked))
    for table, word in ((study / "comparisons.csv", b"naive"), (patch / "effects.csv", b"means")):
        table.write_bytes(table.read_bytes().replace(word, word.title(), 1))
        with pytest.raises(cp.InputError, match=f"{table.name} has had its text edited"):
            cp.report(table.parent)
