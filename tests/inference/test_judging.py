"""With few levels, a claim must hold in each."""

import numpy as np
import pandas as pd
import pytest
from by_hand import ITEMS, around, causes, spanning
from scipy import stats

from causalprobe.inference.judging import Judge, Levels, interval_columns, mean_of
from causalprobe.prompts.factors import PAIR, dataset_factors
from causalprobe.prompts.scopes import scopes


def items(count, **columns):
    filled = {name: np.arange(count) * levels // count for name, levels in columns.items()}
    return pd.DataFrame({"dataset": "d", "template": "t", PAIR: range(count)} | filled).astype(str)


def judge(factor, level=0.05):
    (scope,) = scopes(items(2 * ITEMS, **{factor: 2}), ["noun"] * (factor == "noun"))
    return Judge(scope.clusters, level, scope.levels)


@pytest.mark.parametrize("factor", ["template", "noun"])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("weakest", "has_sign"),
    [(spanning(0.001, 1), True), (spanning(-0.001, 1), False), (0 * around(0), False)],
)
def test_a_sign_needs_every_levels_own_interval_on_that_side(factor, sign, weakest, has_sign):
    y, by = sign * np.concatenate([around(9), weakest]), judge(factor)
    low, high = by.interval(y)
    assert by.on_average.sign(y) == sign and by.sign(y) == sign * has_sign
    assert (low > 0 or high < 0) == (by.p_adjusted(y) < 0.05) == (by.p_value(y) < 0.05) == has_sign


def test_a_template_is_tested_at_the_familys_level_and_a_word_at_its_own():
    y = np.concatenate([around(9), spanning(0.001, 1)])
    assert [judge(factor, 0.001).sign(y) for factor in ("template", "noun")] == [0, 1]
    assert [judge(factor, 0.001).p_adjusted(y) < 0.05 for factor in ("template", "noun")] == [
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("weakest", "verdict", "why"), [(1, 1, []), (-1, 0, [Levels.ONLY_ON_AVERAGE]), (-9, 0, [])]
)
def test_a_verdict_that_only_a_level_leaves_open_says_so(weakest, verdict, why):
    y = np.concatenate([around(9), around(weakest)])
    found, reasons = judge("template").verdict(lambda by: (by.sign(y), []), 0)
    assert (found, causes(reasons)) == (verdict, why)


def test_an_intervals_ends_are_named_after_its_estimate():
    mean = mean_of(judge("template").clusters, np.full(2 * ITEMS, 3.0))
    assert interval_columns("share", mean) == {"share": 3, "share_low": 3, "share_high": 3}


def test_each_levels_row_is_students():
    y = np.concatenate([around(9), around(1, 0.2)])
    _, row = judge("template").by_level(mean_of, y)
    low, high = stats.ttest_1samp(y[ITEMS:], 0).confidence_interval()
    assert [row[x] for x in ("effect", "ci_low", "ci_high")] == pytest.approx(
        [1, low, high], abs=1e-3
    )


@pytest.mark.parametrize(
    ("count", "levels", "clusters", "is_each"),
    [
        (90, 9, (), True),
        (90, 10, (), False),
        (90, 3, ["template"], False),
        (9, 3, (), True),
        (8, 3, (), False),
    ],
)
def test_few_templates_are_held_fixed_unless_named_or_nearly_the_item_itself(
    count, levels, clusters, is_each
):
    factors = dataset_factors(items(count, template=levels), [], clusters)["d"]
    assert factors.each == factors.fixed == ("template",) * is_each
    assert factors.varying == ("template",) * (not is_each) and factors.held_out == ("template",)


@pytest.mark.parametrize(("count", "tested"), [(8, 0), (10, 2)])
def test_a_rare_word_is_not_tested_on_its_own(count, tested):
    assert len(scopes(items(count, noun=2), ["noun"])[0].levels) == tested


def test_a_level_that_cannot_be_tested_blocks_the_sign():
    y = np.concatenate([around(9), [9.0], np.full(ITEMS - 1, np.nan)])
    by = judge("template")
    assert (by.sign(y), by.p_adjusted(y), by.p_value(y)) == (0, 1, 1)


def test_a_constant_is_its_own_interval_and_has_no_p_value():
    by, y = judge("template"), np.full(2 * ITEMS, 3.0)
    assert by.interval(y) == (3, 3) and np.isnan([by.p_adjusted(y), by.p_value(y)]).all()
