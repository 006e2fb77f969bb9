"""Treebanks and minimal pairs in the forms that their files take."""

import io
import json
import sys

import pandas as pd
import pytest

from causalprobe.errors import InputError
from causalprobe.evaluation.items.layouts.reading import read_minimal_pairs
from causalprobe.subspaces.probes.treebank import Tree, read_treebank

PAIRS = pd.DataFrame(
    {"sentence_good": "It is.", "sentence_bad": "It are.", "condition": ["Simple", "simple"]}
)


def test_conllu_plus_is_read_by_its_declared_columns(tmp_path):
    rows = "1\t2\tCats\tNOUN\t*\n2\t0\tpurr\tVERB\t*\n3\t2\t!\tPUNCT\t*\n\n"
    (tmp_path / "t").write_text("# global.columns = ID HEAD FORM UPOS PARSEME:MWE\n" + rows * 2)
    tree = Tree(("Cats", "purr", "!"), (1, -1, 1), (False, False, True))
    assert read_treebank(tmp_path / "t") == [tree, tree]
    (tmp_path / "t").write_text("# global.columns = ID HEAD FORM XPOS MISC\n" + rows)
    with pytest.raises(InputError, match="lacks UPOS"):
        read_treebank(tmp_path / "t")


def test_a_form_keeps_its_own_kind_of_space(tmp_path):
    (tmp_path / "t").write_text("1\t500\u202f000\t_\tNUM\t_\t_\t0\troot\t_\t_\n", "utf-8")
    assert read_treebank(tmp_path / "t")[0].words == ("500\u202f000",)


def test_pairs_come_from_a_workbook_or_standard_input(tmp_path, monkeypatch, capsys):
    PAIRS.to_excel(tmp_path / "pairs.xlsx")
    pairs = list(read_minimal_pairs(tmp_path / "pairs.xlsx"))
    assert [(pair.condition, pair.bad) for pair in pairs] == [
        ("Simple", "It are."),
        ("simple", "It are."),
    ]
    assert "'Simple' and 'simple' differ only in case" in capsys.readouterr().err
    lines = PAIRS.to_json(orient="records", lines=True).encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(lines)))
    assert list(read_minimal_pairs("-")) == pairs


@pytest.mark.parametrize("indent", [None, 2])
def test_other_json_is_said_to_be_no_suite(indent, tmp_path):
    (tmp_path / "t.json").write_text(json.dumps({"task": {"templates": []}}, indent=indent))
    with pytest.raises(InputError, match="is JSON, but not a SyntaxGym suite"):
        list(read_minimal_pairs(tmp_path / "t.json"))


def test_a_fault_in_a_suite_is_named_by_its_line(tmp_path):
    (tmp_path / "t.json").write_text('{\n"meta": {},\n"items": [}')
    with pytest.raises(InputError, match=r"faulty JSON .*line 3"):
        list(read_minimal_pairs(tmp_path / "t.json"))
