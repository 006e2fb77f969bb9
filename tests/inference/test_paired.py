"""The paired test against scipy, statsmodels and brute force."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings, strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.sandwich_covariance import cov_cluster_2groups

from causalprobe.inference.clusters import Clusters
from causalprobe.inference.estimates import AnyOf, Mean, Unanimous
from causalprobe.inference.multiplicity import adjust
from causalprobe.inference.reasons import Untestable


def crossed(seed, n=600, lemmas=40, datasets=1):
    rng = np.random.default_rng(seed)
    s, d = rng.permuted(np.resize(np.arange(lemmas), (2, n)), axis=1)
    y = rng.normal(size=lemmas)[s] + rng.normal(size=lemmas)[d] + rng.exponential(size=n)
    return Clusters(np.sort(rng.integers(datasets, size=n)), {"s": s, "d": d}), y


def test_with_no_shared_lemma_it_is_the_t_test():
    y = np.random.default_rng(0).normal(size=20)
    y = np.concatenate([y, -y]) + 0.3  # symmetric, so the guard against skew is idle
    ours = Clusters(np.zeros(40, int), {}).mean(y)
    theirs = stats.ttest_1samp(y, 0)
    assert ours.p_two_sided() == pytest.approx(theirs.pvalue)
    assert ours.interval() == pytest.approx(tuple(theirs.confidence_interval()))


@pytest.mark.parametrize("seed", range(3))
def test_standard_error_is_statsmodels_two_way_one(seed):
    clusters, y = crossed(seed)
    fitted = sm.OLS(y, np.ones(len(y))).fit()
    oracle = np.sqrt(cov_cluster_2groups(fitted, *clusters.factors.values())[0].item())
    assert clusters.mean(y).se == pytest.approx(oracle, rel=0.005)
    assert clusters.mean(y).se > 2 * stats.sem(y)


def test_datasets_count_equally_whatever_their_size():
    clusters, y = crossed(1, datasets=3)
    y[np.flatnonzero(clusters.strata == 0)[20:]] = np.nan
    assert clusters.mean(y).value == pytest.approx(
        np.mean([np.nanmean(y[clusters.strata == k]) for k in range(3)])
    )


@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(st.integers(0, 10**6))
def test_intervals_end_where_the_tests_reject(seed):
    clusters, y = crossed(seed, n=120, lemmas=12, datasets=2)
    bottom = 20 + crossed(seed + 1, n=120)[1]
    for estimate in (clusters.mean(y**3), clusters.ratio(y, bottom, "x")):
        low, high = estimate.interval()
        assert (estimate.p_greater(low), estimate.p_less(high)) == pytest.approx((0.025, 0.025))


def test_a_ratio_is_tested_by_its_linear_contrast():
    clusters, y = crossed(2)
    bottom = 5 + crossed(3)[1]
    ratio = clusters.ratio(y, bottom, "x")
    assert ratio.p_greater(0.1) == pytest.approx(clusters.mean(y - 0.1 * bottom).p_greater())
    delta = clusters.smooth(lambda a, b: a / b, y, bottom)
    assert delta.se == pytest.approx(clusters.mean(y - ratio.value * bottom).se / bottom.mean())
    refused = clusters.ratio(y, bottom - bottom.mean(), "x")
    assert refused.problem.cause == Untestable.DENOMINATOR_NOT_POSITIVE
    linear = clusters.mean(clusters.linearised(lambda a, b: a / b, y, bottom))
    assert (linear.value, linear.se) == pytest.approx((delta.value, delta.se))


def test_skew_only_ever_widens_the_interval():
    plain, skewed = (Mean(1.0, 0.5, 20, skew, 100).interval() for skew in (0.0, 0.3))
    assert skewed[0] == plain[0] and skewed[1] > plain[1]


def test_a_perfect_score_gets_the_exact_binomial_bound():
    assert Unanimous(7).interval()[0] == pytest.approx(stats.binomtest(7, 7).proportion_ci().low)


def test_rival_accounts_reject_a_value_only_together():
    near, far = Mean(1.0, 0.1, 50), Mean(2.0, 0.1, 50)
    either = AnyOf(2.0, [far, near])
    assert either.interval() == (near.interval()[0], far.interval()[1])
    assert either.p_greater(1.5) > 0.99 and either.p_greater(0.5) == near.p_greater(0.5)


def test_adjustments_are_statsmodels():
    p = np.random.default_rng(0).random(30) ** 4
    ours = adjust([*p, np.nan, np.nan], [True] * 10 + [False] * 20 + [True, False])
    np.testing.assert_allclose(ours[:10], multipletests(p[:10], method="holm")[1])
    np.testing.assert_allclose(ours[10:30], multipletests(p[10:], method="fdr_bh")[1])
    assert np.isnan(ours[30:]).all()
