"""Each format and encoding gives the cells that were saved, and a doubtful file gives none."""

import bz2
import gzip
import io
import json
import lzma
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from causalprobe.arguments import checks_types
from causalprobe.errors import InputError
from causalprobe.files.cells import near_duplicates
from causalprobe.files.header import column_names
from causalprobe.files.tables import read_table
from causalprobe.files.text import BLOCK, open_text

WORDS, NUMBERS = ['say "é", now', "007", "NA"], [0.5, np.nan, -2.0]
TABLE = pd.DataFrame({"word": WORDS, "x": NUMBERS})


def read(source):
    chunks = list(read_table(source, ["word", "x"]))
    words = [word for rows in chunks for word in rows.texts("word")]
    return pd.DataFrame(
        {"word": words, "x": np.concatenate([r.numbers(["x"])["x"] for r in chunks])}
    )


def written(write):
    write(out := io.BytesIO())
    return out.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return written(book.save)


def feather(table):
    out = io.BytesIO()
    with pa.ipc.new_file(out, table.schema) as file:
        file.write_table(table, max_chunksize=2)
    return out.getvalue()


CSV = TABLE.to_csv(index=False).encode()
SHEET = [["My study"], [], ["Word", "X"], [WORDS[0], 0.5], [], ["007"], ["NA", -2]]
R = '"word" "x"\n"1" "say \\"é\\", now" 0.5\n"2" "007" NA\n"3" "NA" -2\n'
R_TABS = '"word"\t"x"\n"a"\t"say \\"é\\", now"\t0,5\n"b"\t"007"\tNA\n"c"\t"NA"\t-2\n'
SAVED = {
    "plain": lambda: CSV,
    "bzip2": lambda: bz2.compress(CSV),
    "xz": lambda: lzma.compress(CSV),
    "feather": lambda: feather(pa.table(TABLE)),
    "binary strings": lambda: written(
        lambda out: pq.write_table(
            pa.table({"word": [w.encode() for w in WORDS], "x": NUMBERS}), out
        )
    ),
    "xlsx": lambda: workbook(notes=[["word"]], data=SHEET),
    "json array": lambda: json.dumps(TABLE.to_dict("records"), indent=2).encode(),
    "json array in utf-16": lambda: TABLE.to_json(orient="records").encode("utf-16"),
    "R": lambda: R.encode(),
    "R with tabs": lambda: R_TABS.encode("cp1252"),
    "R without row names": lambda: '"word" "x"\n"say \\"é\\", now" 0.5\n007 NA\nNA -2\n'.encode(),
    "a title that names the columns": lambda: b"word x and more\n" + CSV,
}


@pytest.mark.parametrize("way", SAVED)
def test_a_format_is_told_from_its_content_in_a_file_or_on_standard_input(
    way, tmp_path, monkeypatch
):
    (tmp_path / "misnamed.gz").write_bytes(SAVED[way]())
    pd.testing.assert_frame_equal(read(tmp_path / "misnamed.gz"), TABLE)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SAVED[way]())))
    pd.testing.assert_frame_equal(read("-"), TABLE)


def test_a_sheet_that_starts_lower_down_shows_its_own_columns(tmp_path):
    (tmp_path / "t").write_bytes(workbook(one=[[], ["a", "b"], [1, 2]]))
    with pytest.raises(InputError, match="it has: a, b"):
        read(tmp_path / "t")


def test_a_column_of_lists_reads_as_text(tmp_path):
    pq.write_table(pa.table({"word": [[1, 2], None]}), tmp_path / "t")
    (rows,) = read_table(tmp_path / "t", ["word"])
    assert rows.texts("word", required=False) == ["[1, 2]", ""]


def test_a_cell_may_be_nearly_as_long_as_a_line(tmp_path):
    table = TABLE.assign(word="w" * 200_000)
    table.to_csv(tmp_path / "t", index=False)
    pd.testing.assert_frame_equal(read(tmp_path / "t"), table)


def test_an_index_gives_the_columns_that_the_table_lacks():
    indexed = TABLE.set_index(["word", "x"]).assign(x=NUMBERS)
    pd.testing.assert_frame_equal(read(indexed), TABLE)


def test_a_json_array_may_be_one_long_line(tmp_path):
    table = pd.DataFrame({"word": "w" * 1000, "x": np.arange(5000.0)})
    table.to_json(tmp_path / "t", orient="records")
    pd.testing.assert_frame_equal(read(tmp_path / "t"), table)


def test_the_folders_of_a_partitioned_table_are_columns(tmp_path, capsys):
    TABLE.to_parquet(tmp_path, partition_cols=["word"])
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "more.csv").write_bytes(CSV)
    pd.testing.assert_frame_equal(read(tmp_path), TABLE.sort_values("word", ignore_index=True))
    assert "more.csv (1 in all)" in capsys.readouterr().err
    TABLE.assign(layer=1).to_parquet(tmp_path / "z.parquet")
    with pytest.raises(InputError, match="have the column layer"):
        list(read_table(tmp_path, ["word"], ["layer"]))
    (tmp_path / "z.parquet").write_bytes(b"")
    with pytest.raises(InputError, match=r"z\.parquet is a damaged"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: b"word,x\n1,a,0.5\n2,b,0.5\n", "3 cells under 2"),
        (lambda: b"word\tx\na\t1\tnote\nb\t2\tnote\n", "3 cells under 2"),
        (lambda: b"word y x\na 1 2\nb  2\n", "line 3: 2 cells under 3"),
        (lambda: b'[{"word": "a", "x": 1}', "faulty at object 2"),
        (
            lambda: b'[{"word": "a", "x": 1}][{"word": "b", "x": 1}]',
            "faulty at object 2",
        ),
        (lambda: rb'{"word": "a \ud83d", "x": 1}', "half of a character"),
        (lambda: workbook(one=SHEET, two=SHEET), r"several sheets \(one, two\)"),
        (lambda: workbook(one=[*SHEET, ["a", "b"]]), "sheet one, row 8, column x"),
        (lambda: b"word,x\na\0,12\n", "is not text"),
        (lambda: "word,x\na,1\n".encode("utf-16-le"), "UTF-16 with a byte-order mark"),
        (lambda: b"word,x\n\x81,1\n", "is not text|mixes UTF-8"),
        (lambda: lzma.compress(CSV)[:-9], "damaged compressed"),
        (lambda: CSV + b"a,1\n" * BLOCK + b"\xe9,1\n", "mixes UTF-8"),
        (lambda: b"word,x\n\xe9,1\n" + b"a,1\n" * BLOCK + "é,1\n".encode(), "mixes UTF-8"),
        (lambda: CSV + b"a,1\n" * BLOCK + b"\0" * 9 + b"a,1\n", "is not text"),
    ],
)
def test_a_doubtful_file_is_refused(content, message, tmp_path):
    (tmp_path / "t").write_bytes(content())
    with pytest.raises(InputError, match=message):
        read(tmp_path / "t")


def test_what_unpacks_or_streams_past_the_limit_is_refused(tmp_path, monkeypatch):
    (tmp_path / "t").write_bytes(gzip.compress(CSV * 1000))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CSV * 1000)))
    for source, message in [
        (tmp_path / "t", "unpacked, is larger"),
        ("-", "Standard input is larger"),
    ]:
        with pytest.raises(InputError, match=message):
            list(read_table(source, ["word"], max_bytes=2000))


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_short_tables_and_late_or_split_letters_keep_their_encoding(encoding, tmp_path):
    for word in ["€", "É", "œuf"] + ([] if encoding == "cp1252" else ["→", "猫", "😀"]):
        late = "a;0,5\n" * (BLOCK // 3) + word
        split = "a,b\n".ljust(BLOCK - 1, "x") + word * 3
        for text in (
            f"singular,plural\n{word},{word}s\n",
            "a,b\n" + f"{word},0.1\n" * 40,
            late,
            split,
        ):
            mark = "\ufeff" if encoding in ("utf-16-le", "utf-16-be") else ""
            (tmp_path / "t").write_bytes((mark + text).encode(encoding))
            with open_text(tmp_path / "t") as file:
                assert file.read() == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_file_past_the_sample_keeps_its_encoding_or_is_refused(encoding, tmp_path, monkeypatch):
    (tmp_path / "t").write_bytes(("word,x\n" + "é€é,1\n" * 20).encode(encoding))
    for size in range(40, 52):
        monkeypatch.setattr("causalprobe.files.text.SAMPLE", size)
        assert list(read(tmp_path / "t")["word"]) == ["é€é"] * 20
    (tmp_path / "t").write_bytes(("word,x\n" + "a,1\n" * 20 + "é,1").encode(encoding))
    assert list(read(tmp_path / "t")["word"])[-1] == "é"
    for late, message in (
        (b"\xc3\xa9,1\n\xe9,1\n", "mixes UTF-8"),
        (b"\0a,1\n", "not a text file"),
    ):
        (tmp_path / "t").write_bytes(CSV + b"a,1\n" * 20 + late)
        with pytest.raises(InputError, match=message):
            read(tmp_path / "t")


def test_numbers_read_however_they_are_grouped(tmp_path):
    cells = ["1 234 567,5", "1'234'567", "1.234.567", "12,5 %", "−2", "NA"]
    (tmp_path / "t").write_text("word;x\n" + "".join(f"a;{x}\n" for x in cells), "utf-8")
    expected = [1234567.5, 1234567, 1234567, 0.125, -2, np.nan]
    np.testing.assert_array_equal(read(tmp_path / "t")["x"], expected)


def test_names_may_come_in_an_array_or_an_index():
    for names in ("A b, c", ["A b", "c"], np.array(["A b", "c"]), pd.Index(["A b", "c"])):
        assert column_names(names) == ("a_b", "c")


def test_names_that_differ_only_in_case_or_spaces_get_a_warning():
    names = ["relative", "RELATIVE", "relative", "a b", "other", "ab", "AB"]
    first, second = near_duplicates(names, "dataset")
    assert "dataset, 'relative' and 'RELATIVE' differ" in first and "'a b', 'ab' and 'AB'" in second
    assert not near_duplicates(["a", "a", "b"], "dataset")


@pytest.mark.parametrize("wrong", [None, 3, b"a.csv", {"word": []}, io.StringIO("word,x")])
def test_a_reader_refuses_the_wrong_type(wrong):
    with pytest.raises(InputError, match=f"not {type(wrong).__name__}"):
        read(wrong)
    with pytest.raises(InputError, match=f"not {type(wrong).__name__}"), open_text(wrong):
        pass


@checks_types
@dataclass(frozen=True)
class Options:
    count: int | None = None
    rate: float = 1.0
    file: str | Path = ""
    ends: tuple[float, float] = (0, 1)
    layers: tuple[int, ...] = ()
    names: dict[str, str] = field(default_factory=dict)
    flag: bool = False


class Located(os.PathLike):
    def __fspath__(self):
        return "here"


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("count", [np.int64(3), 3.0, None, np.array(3)], ["3", 2.5, [3], np.nan]),
        ("rate", [2, np.float32(2), np.inf], ["2", None]),
        ("file", [Located(), Path("a")], [3, b"a", None]),
        ("ends", [[1, 2], np.ones(2)], [1, (1, 2, 3), "12", ("1", "2")]),
        (
            "layers",
            [range(3), np.arange(3), pd.Series([1.0]), {1}, iter([1]), None],
            [7, "7", [1.5]],
        ),
        ("names", [{"a": "b"}, pd.Series({"a": "b"})], [["a"], {"a": 1}]),
        ("flag", [np.True_, 1, None], ["no", 2]),
    ],
)
def test_an_argument_may_be_anything_that_serves_as_its_type(name, good, bad):
    for value in good:
        kept = getattr(Options(**{name: value}), name)
        assert kept is value or (type(kept) in (int, float, bool) and kept == value)
    for value in bad:
        with pytest.raises(InputError, match=f"^{name} must be .*, not {type(value).__name__}"):
            Options(**{name: value})
