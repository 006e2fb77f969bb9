"""The forecast of how much more data would decide a verdict."""

import math

import numpy as np
import pytest
from scipy import stats

from causalprobe.inference.deciding import times_the_data
from causalprobe.reporting.phrases import what_would_decide


@pytest.mark.parametrize("tests", [1, 10])
@pytest.mark.parametrize("bound", [0.0, 0.08])
def test_that_much_data_with_the_same_estimate_just_clears_the_bound(bound, tests):
    def interval(count, level):
        values = 0.05 + stats.zscore(np.random.default_rng(0).normal(size=count))
        return stats.ttest_1samp(values, 0).confidence_interval(1 - level)

    multiple = times_the_data(0.05, *interval(400, 0.05), [bound], tests)
    for share, is_clear in ((0.95, False), (1.05, True)):
        low, high = interval(round(400 * multiple * share), 0.05 / tests)
        assert (not low < bound < high) == is_clear


def test_each_side_counts_alone_and_the_hardest_bound_decides():
    assert times_the_data(1, -1, 7, [0]) == pytest.approx(4)
    assert times_the_data(1, -1, 7, [0, 3]) == pytest.approx(9)
    assert times_the_data(1, -1, 7, [1]) == math.inf
    assert math.isnan(times_the_data(1, 0.5, 7, [0, 8]))
    assert math.isnan(times_the_data(1, math.nan, math.nan, [0]))


@pytest.mark.parametrize(
    ("multiples", "said"),
    [
        ([2.1], "about 3 times the data would decide it. That means 90 templates in place of 30"),
        ([10], "about 10 times"),
        ([10.1], "even 10 times the data would probably not decide it"),
        ([1.2, 3.5, math.nan], "about 4 times the data would decide half of them"),
        ([math.nan], ""),
    ],
)
def test_it_is_put_in_words(multiples, said):
    text = " ".join(what_would_decide(multiples, "noun (12), template (30)"))
    assert said in text and bool(text) == bool(said)
