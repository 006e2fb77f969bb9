"""The other columns of minimal pairs are labels, by the rule that `test` follows."""

import pandas as pd
import pytest

from causalprobe.evaluation.factors import PairFactors, choose_factors
from causalprobe.evaluation.items.layouts import tables
from causalprobe.evaluation.items.layouts.reading import read_files
from causalprobe.evaluation.items.table import pair_table


@pytest.mark.parametrize(
    ("labels", "codes"),
    [
        ([" is", "is", " is"], [0, 1, 0]),
        (["2.1", "2.10", "2.1"], [0, 1, 0]),
        (["7", "7.0", "", ""], [0, 0, 1, 2]),
    ],
)
def test_a_label_is_kept_as_written_and_clusters_by_its_level(labels, codes, tmp_path):
    given = pd.DataFrame({"sentence_good": "It is.", "sentence_bad": "It are.", "k": labels})
    given.to_csv(tmp_path / "t.csv", index=False)
    pairs = pair_table(list(tables.read(tmp_path / "t.csv", "t")), ())
    assert list(pairs["k"]) == labels
    assert list(PairFactors(("k",), by_user=True).codes(pairs)["k"]) == codes


@pytest.mark.parametrize("title", ["file", "File", "FILE"])
def test_a_column_named_file_keeps_its_cells_however_it_is_spelt(title, tmp_path):
    given = {"sentence_good": "It is.", "sentence_bad": "It are.", title: ["a.txt", "b.txt"]}
    pd.DataFrame(given).to_csv(tmp_path / "t.csv", index=False)
    table = pair_table(list(read_files([tmp_path / "t.csv"])), ())
    assert list(table["file"]) == ["a.txt", "b.txt"]


@pytest.mark.parametrize(("title", "levels"), [("Pair", 2), ("other", 4)])
def test_clusters_are_the_users_own_column_where_ours_has_its_name(title, levels, tmp_path):
    given = {"sentence_good": "It is.", "sentence_bad": "It are.", title: list("aabb")}
    pd.DataFrame(given).to_csv(tmp_path / "t.csv", index=False)
    pairs = list(read_files([tmp_path / "t.csv"]))
    table = pair_table(pairs, ())
    for factors in choose_factors(pairs, table, ("pair",)):
        (codes,) = factors.codes(table).values()
        assert len(set(codes)) == levels
