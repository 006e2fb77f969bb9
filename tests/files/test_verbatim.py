"""A text comes out of any file exactly as it went in, or the file is refused with the cause."""

import csv
import json

import numpy as np
import pandas as pd
import pytest

from causalprobe.errors import InputError
from causalprobe.files.destination import Destination
from causalprobe.files.results import write_csv
from causalprobe.files.tables import read_table

PIECES = [
    *(" ", "  ", "\t", "\n", "\r\n", "\r", "\n" * 60, '"', "'", ",", ";", "\\", "=", "-", "{"),
    *(
        "e\u0301",
        "\u200b",
        "\ufeff",
        "\xa0",
        "\u2028",
        "\x0c",
        "猫",
        "NA",
        "7.0",
        "word",
        "<|end|>",
    ),
]
WRITERS = {
    "csv": lambda t, path: t.to_csv(path, index=False, lineterminator="\r\n"),
    "tsv": lambda t, path: t.to_csv(path, index=False, sep="\t", lineterminator="\r\n"),
    "quoted.csv": lambda t, path: t.to_csv(path, index=False, quoting=csv.QUOTE_ALL),
    "jsonl": lambda t, path: t.to_json(path, orient="records", lines=True, force_ascii=False),
    "json": lambda t, path: t.to_json(path, orient="records"),
    "parquet": lambda t, path: t.to_parquet(path),
}


def odd_texts(seed):
    rng = np.random.default_rng(seed)
    texts = ["".join(rng.choice(PIECES, rng.integers(1, 7))) for _ in range(40)]
    return pd.DataFrame({"text": texts[:20], "n": range(20), "answer": texts[20:]})


def verbatim(path, column="text"):
    return [text for rows in read_table(path, [column]) for text in rows.verbatim(column)]


@pytest.mark.parametrize("kind", WRITERS)
def test_any_text_is_read_as_written(kind, tmp_path):
    for table in map(odd_texts, range(25)):
        WRITERS[kind](table, path := tmp_path / f"t.{kind}")
        for column in ("text", "answer"):
            assert verbatim(path, column) == list(table[column])


def test_our_own_csv_gives_back_any_text(tmp_path):
    for table in map(odd_texts, range(25)):
        with Destination(tmp_path).staging() as stage:
            write_csv(stage / "t.csv", table)
        for column in ("text", "answer"):
            assert verbatim(tmp_path / "t.csv", column) == list(table[column])


def test_an_absent_column_is_empty_in_our_own_csv_too(tmp_path):
    with Destination(tmp_path).staging() as stage:
        write_csv(stage / "t.csv", odd_texts(0))
    (rows,) = read_table(tmp_path / "t.csv", ["text"], ["absent"])
    assert rows.texts("absent", required=False) == [""] * 20


def test_a_number_among_texts_changes_none_of_them(tmp_path):
    (tmp_path / "t").write_text(json.dumps([{"text": " a\n"}, {"text": 7}]))
    assert verbatim(tmp_path / "t") == [" a\n", "7"]


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('n\ttext\n1\t"Go," he said\n2\t"Stop"\n', ['"Go," he said', '"Stop"']),
        ('n\ttext\n1\t"\n2\t a\n', ['"', " a"]),
        ("text\nHere, it\n", ["Here, it"]),
        ("n,text\n1, it\n2,'=x\n", [" it", "'=x"]),
        ('n, text\n1, it\n2, " it,\n  too"\n', ["it", " it,\n  too"]),
    ],
)
def test_a_typed_file_keeps_its_texts(content, texts, tmp_path):
    (tmp_path / "t.tsv").write_text(content, newline="")
    assert verbatim(tmp_path / "t.tsv") == texts


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("n, text\n1, it\n2,  it\n", "line 3: it is not spaced as the header is"),
        ("n, text\n1,it\n2, it\n", "line 2: it is not spaced as the header is"),
        ('n\ttext\n1\tgo\n2\t"Stop"\n', "line 3: the quotation marks may enclose a text or belong"),
        ('n,text\n1,"Go," he said\n', "line 2: a quotation mark is not closed at the end"),
    ],
)
def test_a_text_that_can_be_read_in_two_ways_is_refused(content, message, tmp_path):
    (tmp_path / "t").write_text(content)
    with pytest.raises(InputError, match=message):
        verbatim(tmp_path / "t")
