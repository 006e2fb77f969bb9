"""The rank test of a targeted arm among the draws of its reference."""

import numpy as np
import pytest
from scipy import stats

from causalprobe.inference.draws import among_draws, central_range, fewest_draws, rank_test


def test_it_is_scipys_standard_scores_ranked_by_hand():
    arms = np.random.default_rng(0).normal([[0], [5], [-9]], [[1], [30], [0.01]], (3, 40))
    arms[:, 0] = 1.6, -90, -9
    z = np.abs(stats.zscore(arms, axis=1))
    expected = [(1 + sum(draw.max() >= own for draw in z[:, 1:].T)) / 40 for own in z[:, 0]]
    assert rank_test(arms[:, 0], arms[:, 1:]) == pytest.approx(expected)
    assert len(set(expected)) == 3


def test_of_any_forty_arms_at_most_two_stand_out_anywhere():
    arms = np.random.default_rng(1).lognormal(size=(6, 40))
    least = [rank_test(arms[:, at], np.delete(arms, at, 1)).min() for at in range(40)]
    assert sorted(least) == pytest.approx(np.arange(1, 41) / 40)


@pytest.mark.parametrize(("targeted", "p"), [(0.1 + 0.2, 0.1), (0.3001, 0.05), (-0.4, 0.05)])
def test_a_tie_counts_against_the_targeted_arm(targeted, p):
    draws = np.array([[0.3] + [0] * 18])
    assert rank_test(np.array([targeted]), draws) == pytest.approx(p)


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_a_test_that_is_constant_or_missing_costs_the_others_nothing(scale):
    draws = np.array([np.linspace(-1, 1, 19), [0.3] * 18 + [0.1 + 0.2], [0] * 19, [np.nan] * 19])
    p = rank_test(scale * np.array([2, 0.3, 0, np.nan]), scale * draws)
    assert p == pytest.approx([0.05, 1, 1, np.nan], nan_ok=True)


@pytest.mark.parametrize(
    ("items", "p", "verdict"),
    [
        ("higher", 0.05, "higher"),
        ("lower", 0.05, "lower"),
        ("higher", 0.0501, "like-random"),
        ("lower", np.nan, "like-random"),
        ("inconclusive", 0.01, "inconclusive"),
        ("equivalent", 0.9, "equivalent"),
    ],
)
def test_a_direction_needs_both_tests(items, p, verdict):
    assert among_draws(items, p) == verdict


def test_the_fewest_draws_are_those_whose_least_p_is_5_percent():
    assert (fewest_draws(), fewest_draws(2), fewest_draws(3)) == (19, 39, 59)


def test_the_range_is_the_middle_95_percent():
    assert central_range(np.arange(201.0)[None]).ravel() == pytest.approx([5, 195])
