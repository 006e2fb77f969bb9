"""The verdicts of `test` and `evaluate`, as docs/any-table.md and statistics.md give them."""

import math

import pytest
from by_hand import UNTESTABLE, Between, with_p
from scipy import stats

from causalprobe.inference.estimates import Mean
from causalprobe.inference.families import FarTail, at_risk_from_skew, judge_family


@pytest.mark.parametrize(
    ("low", "high", "margin", "verdict", "within"),
    [
        (0.01, 2, None, "higher", False),
        (-2, -0.01, None, "lower", False),
        (0, 2, None, "inconclusive", False),
        (-2, 0, None, "inconclusive", False),
        (-0.99, 0.99, None, "inconclusive", False),
        (-0.99, 0.99, 1, "equivalent", True),
        (-1, 0.99, 1, "inconclusive", False),
        (-0.99, 1, 1, "inconclusive", False),
        (0.01, 0.99, 1, "higher", True),
        (-0.99, -0.01, 1, "lower", True),
        (0.5, 1.5, 1, "higher", False),
    ],
)
def test_a_direction_excludes_0_and_equivalence_is_within_the_margin(
    low, high, margin, verdict, within
):
    [judged] = judge_family([Between(low, high)], margin)
    assert (judged.verdict, judged.within_margin) == (verdict, within)


@pytest.mark.parametrize(("p", "verdict"), [(0.0166, "higher"), (0.0167, "inconclusive")])
def test_three_tests_each_get_a_third_of_the_level(p, verdict):
    first, _, last = judge_family([with_p(p), with_p(0.2), with_p(0.9)])
    assert first.verdict == verdict
    assert (first.p_adjusted, last.p_adjusted) == pytest.approx((3 * p, 1))


@pytest.mark.parametrize("others", [[], [with_p(0.049)], [with_p(0.024)] * 2])
def test_what_cannot_be_tested_is_inconclusive_and_costs_the_others_nothing(others):
    untested, *rest = judge_family([UNTESTABLE, *others], margin=100)
    assert untested.verdict == "inconclusive" and math.isnan(untested.p_adjusted)
    assert all(judged.verdict == "higher" for judged in rest)


def test_one_mean_alone_gets_students_interval():
    [judged] = judge_family([Mean(3, 0.5, 15, n=16)])
    assert judged.simultaneous == pytest.approx(stats.t.interval(0.95, 15, 3, 0.5))
    assert judged.p_adjusted == pytest.approx(2 * stats.t.sf(6, 15))


@pytest.mark.parametrize("tests", [2, 100])
@pytest.mark.parametrize(
    ("shares", "a"),
    [({}, 2 / 20), ({"noun": 1.0}, 2 / 4), ({"noun": 0.25}, 0.25 * 2 / 4 + 0.75 * 2 / 20)],
)
def test_a_family_of_means_allows_for_the_skew_that_its_clusters_could_hide(tests, shares, a):
    mean = Mean(3, 0.5, 15, n=400, levels={"noun": 16}, shares=shares)
    q, usual = stats.t.isf([0.025 / tests, 0.025], 15)
    reach = 0.5 * (q + a * (q**2 - usual**2) / 3)
    assert judge_family([mean] * tests)[0].simultaneous == pytest.approx((3 - reach, 3 + reach))


@pytest.mark.parametrize("level", [0.5, 0.06, 0.05])
def test_up_to_the_95_percent_interval_the_far_tail_changes_nothing(level):
    mean = Mean(3, 0.5, 15, n=16)
    assert FarTail(mean, 3).interval(level) == pytest.approx(mean.interval(level))


@pytest.mark.parametrize("skew", [0, 0.6, -0.6])
@pytest.mark.parametrize("level", [0.5, 0.049, 0.001])
def test_far_tail_tests_reject_exactly_at_the_ends_of_the_interval(level, skew):
    mean = Mean(3, 0.5, 15, skew, n=16)
    far = FarTail(mean, 3)
    low, high = far.interval(level)
    assert (far.p_greater(low), far.p_less(high)) == pytest.approx((level / 2, level / 2))
    assert low <= mean.interval(level)[0] and mean.interval(level)[1] <= high


@pytest.mark.parametrize(
    ("fields", "at_risk"),
    [
        ({"n": 50}, False),
        ({"n": 49}, True),
        ({"n": 400, "levels": {"noun": 49}, "shares": {"noun": 0.6}}, True),
        ({"n": 400, "levels": {"noun": 49}, "shares": {"noun": 0.4}}, False),
        ({"n": 400, "skew": 0.35}, False),
        ({"n": 400, "skew": -0.36}, True),
        ({"n": 400, "factor_skew": -0.36}, True),
        ({"n": 1, "problem": UNTESTABLE.problem}, False),
    ],
)
def test_under_50_levels_or_a_few_extreme_ones_are_a_risk(fields, at_risk):
    assert at_risk_from_skew(Mean(3, 0.5, 15, **fields)) == at_risk
