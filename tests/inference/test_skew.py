"""The allowance for skew that few clusters understate, as docs/methods/statistics.md gives it."""

import pytest
from by_hand import UNTESTABLE, Between
from scipy import stats

from causalprobe.inference.estimates import Mean
from causalprobe.inference.skew import wary


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("skew", "factor_skew", "b"), [(0, 0.1, 0.5), (0.1, 0, 0.25), (0.1, 0.02, 0.25), (0, 0.25, 1)]
)
def test_only_the_side_of_the_long_tail_reaches_further(sign, skew, factor_skew, b):
    mean = Mean(3, 0.5, 15, sign * skew, n=32, factor_skew=sign * factor_skew)
    q = stats.t.isf(0.025, 15)
    ends = 3 - sign * 0.5 * q, 3 + sign * 0.5 * (q + b * (2 * q**2 + 1) / 6)
    assert wary(mean).interval() == pytest.approx(sorted(ends))


@pytest.mark.parametrize("mean", [Mean(3, 0.5, 11, n=12), Mean(3, 0.5, 99, 0.2, n=100)])
def test_nothing_changes_without_skew_or_with_many_clusters(mean):
    assert wary(mean).interval() == pytest.approx(mean.interval())
    for null in (1, 3, 3.2, 5):
        assert wary(mean).p_less(null) == pytest.approx(mean.p_less(null))


@pytest.mark.parametrize("skew", [0.1, -0.1, 0.6, -0.6])
@pytest.mark.parametrize("level", [0.9, 0.05, 0.001])
def test_the_tests_reject_exactly_at_the_ends_of_the_interval(level, skew):
    mean = wary(Mean(3, 0.5, 11, skew, n=12))
    low, high = mean.interval(level)
    assert (mean.p_greater(low), mean.p_less(high)) == pytest.approx((level / 2, level / 2))


def test_a_null_far_on_the_other_side_is_not_rejected():
    assert wary(Mean(3, 0.5, 11, 0.2, n=12)).p_less(-10) == pytest.approx(1)


@pytest.mark.parametrize("estimate", [UNTESTABLE, Between(0, 1)])
def test_what_is_no_testable_mean_stays_as_it_is(estimate):
    assert wary(estimate) is estimate
