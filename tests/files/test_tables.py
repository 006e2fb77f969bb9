"""A table reads the same however it was saved, and a faulty one is named by line and column."""

import csv
import gzip
import re

import numpy as np
import pytest
from helpers import primary, simulated

import causalprobe as cp
from causalprobe.study.samples.source import item_means

COLUMNS = [
    "dataset",
    "item",
    "subject",
    "distractor",
    "intervention",
    "radius",
    "control",
    "swapped",
    "delta",
    "prob",
]


@pytest.fixture(scope="module")
def table():
    table = simulated(datasets=2, items=4, subjects=4)[COLUMNS]
    return table.assign(
        subject=table["subject"].map(
            {f"subject-{i}": n for i, n in enumerate(["null", "NA", "nan", "élève"])}
        )
    )


def as_csv(table, **options):
    return table.to_csv(index=False, **options)


SAVED = {
    "bom": lambda t: as_csv(t).encode("utf-8-sig"),
    "utf-16": lambda t: as_csv(t, sep="\t").encode("utf-16"),
    "utf-16 big-endian": lambda t: ("\ufeff" + as_csv(t)).encode("utf-16-be"),
    "windows": lambda t: as_csv(t, lineterminator="\r\n").encode("cp1252"),
    "old mac": lambda t: as_csv(t, lineterminator="\r").encode(),
    "decimal comma": lambda t: ("sep=;\n" + as_csv(t, sep=";", decimal=",")).encode(),
    "quoted": lambda t: as_csv(t, quoting=csv.QUOTE_ALL, decimal=",").encode(),
    "title and blanks": lambda t: (
        "My study, run 2\n\n" + as_csv(t).replace("\n", "\n,,\n\n")
    ).encode(),
    "header": lambda t: as_csv(t.rename(columns=lambda c: f" {c.title()} ")).encode(),
    "yes and 1": lambda t: as_csv(
        t.assign(control=t["control"] * 1, swapped=np.where(t["swapped"], "YES", "no"))
    ).encode(),
    "thousands": lambda t: as_csv(t.assign(radius=t["radius"].map("{:,.2f}".format))).encode(),
    "decomposed accents": lambda t: as_csv(t).replace("é", "e\u0301").encode(),
    "joined": lambda t: (as_csv(t[:100]) + as_csv(t[100:])).encode(),
    "index": lambda t: t.to_csv().encode(),
    "gzip": lambda t: gzip.compress(as_csv(t).encode()),
    "json lines": lambda t: t.to_json(orient="records", lines=True, double_precision=15).encode(),
    "parquet": lambda t: t.astype({"dataset": "category"}).to_parquet(),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_reads_the_same(table, way, tmp_path):
    (tmp_path / "samples.csv").write_bytes(SAVED[way](table))
    expected, found = item_means(table), item_means(tmp_path / "samples.csv")
    assert set(found.items["subject"]) == {"null", "NA", "nan", "élève"}
    assert found.arms == expected.arms and found.items.equals(expected.items) and not found.notes
    np.testing.assert_allclose(found.values["prob"], expected.values["prob"], atol=1e-14)


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("prob", "high", "line 7, column prob: 'high' is not a number"),
        ("prob", "1.5", "line 7, column prob: '1.5' is not between 0 and 1"),
        ("prob", "0,5", "line 7, column prob: '0,5' does not use '.'"),
        ("delta", "-1", "line 7, column delta: '-1' is negative"),
        ("control", "maybe", "line 7, column control: 'maybe' is neither true nor false"),
        ("subject", "", "line 7, column subject: the cell is empty"),
        ("subject", "other", "line 7, column subject: item 'item-0000000' has 'other' here"),
        ("dataset", "all", "line 7, column dataset: 'all' is reserved"),
    ],
)
def test_a_faulty_cell_is_named(table, column, cell, message, tmp_path):
    table = table.astype(str)
    table.loc[5, column] = cell
    table.to_csv(tmp_path / "samples.csv", index=False)
    with pytest.raises(cp.InputError, match=re.escape(message)):
        item_means(tmp_path / "samples.csv")


HEADER = ",".join(COLUMNS) + "\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (HEADER.encode(), "has no rows"),
        (HEADER.replace("swapped,", "").encode(), "lacks the column swapped"),
        ((HEADER.replace(",prob", "") + "a,b,c,d,e,0,0,0,1\n").encode(), "lacks the column prob"),
        (
            (HEADER + 'a,b,c,d,e,"2,304",0,0,1,1\n').encode(),
            "decimal mark or a thousands separator",
        ),
        ((HEADER + "a,b,c,d,e,0,0,0,1,0,5\n").encode(), "line 2: 11 cells under 10"),
        (
            (HEADER + 'a,"b,c,d,e,0,0,0,1,0\na,b\n').encode(),
            "line 2: a quotation mark is not closed",
        ),
        (HEADER.encode() + "é".encode() + "é,".encode("cp1252"), "mixes UTF-8"),
        (b'[\n  {"dataset": "a"},\n  {"data', "cut short or faulty at object 2"),
        (b'// exported\n{"dataset": "a"}\n', "line 1, is not one JSON object"),
        (b"PK\x03\x04rest", "save it as CSV"),
        (b"\xd0\xcf\x11\xe0rest", "is an .xls"),
        (b"ARROW1 cut short", "damaged Feather"),
        (b"[]", "is empty"),
        (b"PAR1 cut short", "damaged Parquet"),
        (gzip.compress(HEADER.encode() * 50, mtime=0)[:40], "damaged compressed file"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(content, message, tmp_path):
    (tmp_path / "samples.csv").write_bytes(content)
    with pytest.raises(cp.InputError, match=message):
        item_means(tmp_path / "samples.csv")


def test_row_numbers_as_items_are_refused_long_before_the_limit(table, monkeypatch):
    monkeypatch.setattr("causalprobe.study.samples.reduce.SPARSE_CELLS", len(table) // 2)
    assert len(item_means(table).items) < len(table)
    with pytest.raises(cp.InputError, match="rows has an item of its own"):
        item_means(table.assign(item=range(len(table))))


def test_rows_that_are_left_out_are_counted(table):
    one = (
        (table["item"] == table["item"][0])
        & (table["intervention"] == "verb-spherical")
        & table["control"]
    )
    blank = table.index[table["intervention"] == "baseline"][0]
    notes = item_means(table[~one].assign(prob=lambda t: t["prob"].where(t.index != blank))).notes
    assert notes[0].startswith("1 of ") and "no outcome" in notes[0]
    assert notes[1].startswith("4 of ") and "cannot be paired" in notes[1]
    assert notes[2].startswith("1 rows are draws")


def test_a_users_own_names_for_arms(table):
    renamed = table.replace({"intervention": {"identity": "clean", "verb-spherical": "my steer"}})
    found = primary(cp.compare(cp.Samples(renamed, references={"identity": "clean"})), "naive")
    assert (
        found.loc["my steer", "estimate"]
        == primary(cp.compare(table), "naive").loc["verb-spherical", "estimate"]
    )
    with pytest.raises(cp.InputError, match="no intervention named 'cleen'"):
        cp.compare(cp.Samples(renamed, references={"identity": "cleen"}))
