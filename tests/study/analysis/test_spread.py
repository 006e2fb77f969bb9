"""A verdict that rests on one template, probe or quartile says so."""

import numpy as np
import pandas as pd
import pytest
from by_hand import ITEMS, NOISE, Table, around, causes, spanning

from causalprobe.study.analysis.comparisons import apply_rule
from causalprobe.study.analysis.rules import GAP, Margins
from causalprobe.study.analysis.spread import COLUMNS, most_influential, note_fragile, spread_table
from causalprobe.study.wording.reasons import Compared


def primary(table):
    e = table.evidence()
    return apply_rule(GAP, [e], Margins(), by_radius=False)


def spread_of(table):
    return spread_table(primary(table), table.evidence(), Margins())


def without(*rows):
    """Each row is an arm, a factor, and the ratio and the verdict without one of its levels."""
    given = ["intervention", "factor", "ratio_without", "verdict_without"]
    return pd.DataFrame(rows, columns=given).reindex(columns=COLUMNS)


@pytest.mark.parametrize("factor", ["template", "probe"])
def test_each_level_is_left_out_in_turn(factor):
    levels = np.repeat(["a", "b"], ITEMS // 2)
    ratio = around(np.where(levels == "a", 3, 1))
    spread = spread_of(Table(**{factor: levels}).ratio("arm", prob=ratio)).set_index("level")
    assert spread["verdict_without"].to_dict() == {"a": "equivalent", "b": "alpha-higher"}
    assert spread["ratio_without"].to_dict() == pytest.approx({"a": 1, "b": 3})


def test_there_is_no_ratio_without_a_control_or_where_its_gap_is_not_positive():
    table = Table(template=["a", "b"]).gap("arm", prob=around(2)).gap("no control", prob=1.0)
    spread = spread_of(table.gap("arm", control=True, prob=np.array([1.0, -0.01])))
    assert spread["ratio_without"].isna().to_dict() == {0: True, 1: False}


@pytest.mark.parametrize(("distinct", "levels"), [(4, ["1", "2", "3", "4"]), (3, [])])
def test_quartiles_need_four_clean_errors_and_a_factor_two_levels(distinct, levels):
    table = Table(template="one").ratio("arm", prob=around(2))
    spread = spread_of(table.arm("identity", prob=np.arange(ITEMS) % distinct))
    assert spread["level"].tolist() == levels and set(spread["items"]) <= {ITEMS / 4}


@pytest.mark.parametrize(
    ("ratio", "row", "fragile"),
    [
        (around(2), ("arm", "template", 2, "alpha-higher"), False),
        (around(2), ("arm", "template", 2, "inconclusive"), True),
        (around(2), ("arm", "template", 0.5, "alpha-lower"), True),
        (around(2), ("other", "template", 0.5, "alpha-lower"), False),
        (spanning(0, 2), ("arm", "template", 2, "alpha-higher"), False),
    ],
)
def test_a_verdict_that_one_level_reverses_or_removes_says_so(ratio, row, fragile):
    [c] = primary(Table().ratio("arm", prob=ratio))
    note_fragile([c], without(row))
    assert (Compared.FRAGILE in causes(c.reasons)) == fragile


def test_the_level_that_moves_the_ratio_most_is_named_first():
    family = primary(Table().ratio("arm", prob=around(2)).gap("no control", prob=1.0))
    spread = without(*(("arm", "template", x, "inconclusive") for x in (2.5, 1, 2.1)))
    note_fragile(family, spread.assign(level=list("abc")))
    assert family[0].reasons[-1].facts["level"] == "b"
    assert most_influential(family, spread)["ratio_without"] == 1


@pytest.mark.parametrize(
    ("factor", "ratio", "named"),
    [("probe", 0.105, True), ("probe", 0.1, False), ("clean_error", 9, False)],
)
def test_a_template_or_probe_is_influential_if_it_moves_a_ratio_by_a_tenth(factor, ratio, named):
    family = primary(Table().ratio("arm", prob=NOISE[0]))  # a ratio of exactly 0
    row = most_influential(family, without(("arm", factor, ratio, "alpha-higher")))
    assert (row is not None) == named
