"""The parts of the fit that need no sampler."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from fit_calibration import LINEAR, LOGISTIC, link_trial
from scipy.linalg import null_space
from scipy.stats import gamma, multivariate_normal, norm, t
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm

import causalprobe as cp
from causalprobe.study.analysis.bayes.held_out import Folds
from causalprobe.study.analysis.bayes.model import deviate
from causalprobe.study.analysis.bayes.observations import _doubt, observe
from causalprobe.study.analysis.bayes.strata import components, covariances_of_means, strata
from causalprobe.study.analysis.evidence import scopes
from causalprobe.study.simulation.simulator import Simulator
from causalprobe.study.wording.preference import preference


def same(codes):
    return np.equal.outer(codes, codes).astype(float)


def test_in_a_balanced_design_the_strata_give_the_items_exact_likelihood():
    dataset, a, b = np.indices((2, 5, 7)).reshape(3, -1)
    y = np.random.default_rng(0).exponential(size=70)
    found, within = strata(y[:, None], dataset, [a, b]), null_space(same(dataset))
    for variances in ([0.1, 2, 1], [3, 0, 0.2]):
        covariance = np.tensordot(variances, [same(a), same(b), np.eye(70)], 1)
        exact = multivariate_normal(cov=within.T @ covariance @ within).logpdf(y @ within)
        expected = found.loads @ variances
        ours = -(found.df * np.log(2 * np.pi * expected) + found.squares[:, 0] / expected).sum() / 2
        assert ours == pytest.approx(exact)


def test_in_any_design_the_strata_are_those_of_an_analysis_of_variance():
    rng = np.random.default_rng(1)
    d, a, b = (rng.integers(levels, size=80) for levels in (3, 6, 15))
    table = pd.DataFrame({"d": d, "a": a, "b": b, "y": rng.normal(size=80)})
    anova = anova_lm(ols("y ~ C(d) + C(a) + C(b)", table).fit()).iloc[1:]
    found = strata(table[["y"]].to_numpy(), d, [a, b])
    np.testing.assert_allclose(found.df, anova["df"])
    np.testing.assert_allclose(found.squares[:, 0], anova["sum_sq"])

    effects = [
        rng.normal(0, sd, (x.max() + 1, 4000))[x] for x, sd in ((a, 1), (b, 2), (np.arange(80), 1))
    ]
    many = strata(sum(effects), d, [a, b])
    np.testing.assert_allclose(many.squares.mean(1) / many.df, many.loads @ [1, 4, 1], rtol=0.04)
    means = pd.DataFrame(sum(effects)).groupby(d).mean()
    expected = np.tensordot([1, 4, 1], covariances_of_means(d, [a, b]), 1)
    np.testing.assert_allclose(np.cov(means), expected, rtol=0.12)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_deviate_is_the_root_of_a_gammas_deviance(sign):
    shape = 0.5  # a skew of 2.8
    items = np.random.default_rng(0).gamma(shape, size=60)
    sd, errors = items.mean() / np.sqrt(shape), np.linspace(-2, 2, 9) / np.sqrt(len(items))
    fits = [
        gamma.logpdf(items, shape, scale=(items.mean() - x * sd) / shape).mean() for x in errors
    ]
    exact = np.sign(errors) * np.sqrt(2 * (max(fits) - np.array(fits)))
    np.testing.assert_allclose(
        sign * deviate(sign * errors, sign * 2 / np.sqrt(shape)), exact, rtol=0.1
    )
    assert not np.allclose(deviate(errors, 0), exact, rtol=0.2)


def test_a_levels_effect_may_differ_by_dataset_where_enough_items_share_a_cell():
    dataset, item = np.indices((2, 60)).reshape(2, -1)
    found = components(dataset, {"template": item % 36, "noun": item % 50})
    assert [part.factor for part in found if part.within_dataset] == ["template"]


@pytest.mark.parametrize("shape", [1, 4, 1e6])
def test_a_mean_gets_students_interval_for_the_df_that_its_items_spread_has(shape):
    items = np.random.default_rng(0).gamma(shape, size=(20_000, 61))
    variances = items.var(1, ddof=1)
    df = 2 * variances.mean() ** 2 / variances.var()  # Satterthwaite's
    pooled, own = _doubt(items.ravel(), np.array([60]), np.ones(1))
    assert pooled == own
    assert own - 1 == pytest.approx((t.ppf(0.975, df + 4) / norm.ppf(0.975)) ** 2 - 1, rel=0.05)


def test_only_a_quiet_dataset_is_doubted_more_and_chiefly_among_heavy_tails():
    rng, df, quietness = np.random.default_rng(0), np.full(3, 59), np.array([0.3, 1, 10])
    _, loud, usual, quiet = _doubt(rng.lognormal(size=10_000), df, quietness)
    assert loud == usual and quiet > 1.5 * usual
    assert _doubt(rng.normal(size=10_000), df, quietness).max() < 1.25


def test_doubt_widens_the_means_and_leaves_the_sums_of_squares():
    observed = observe(scopes(Simulator(LINEAR, cp.Layout(radii=1), 0).means(), "prob"), False)
    sure = {key: replace(x, doubt=x.doubt**0) for key, x in observed.contrasts.items()}
    loads, plain = (
        x.statistics()["loads"][..., -1] for x in (observed, replace(observed, contrasts=sure))
    )
    means = 1 + len(observed.datasets)
    assert (loads[:, :means] > plain[:, :means]).all()
    np.testing.assert_array_equal(loads[:, means:], plain[:, means:])


def test_no_held_out_lemma_is_trained_on():
    rng = np.random.default_rng(0)
    factors = list(rng.integers(20, size=(2, 300)))
    folds = Folds.of(factors, rng)
    for fold, training in enumerate(folds.training):
        assert training.sum() > 100
        assert not any(set(x[training]) & set(x[folds.fold == fold]) for x in factors)


@pytest.mark.parametrize("truth", [LINEAR, LOGISTIC], ids=lambda truth: truth.link)
def test_the_comparison_picks_the_link_that_made_the_data(truth):
    found = pd.DataFrame(link_trial(truth, cp.Layout(radii=1), seed) for seed in range(3))
    assert found["template", "picked"].all() and found["lemma", "picked"].all()


@pytest.mark.parametrize(
    ("high", "opening"),
    [(-0.1, "The data prefer the"), (0.1, "The data lean, though not clearly, to the")],
)
def test_the_sentence_claims_no_more_than_the_interval(high, opening):
    models = pd.DataFrame(
        {
            "variant": ["logistic", "literal"],
            "held_out": "template",
            "score": [-0.6, -1],
            "difference": [0, -0.4],
            "ci_low": [0, -0.7],
            "ci_high": [0, high],
            "far_score": [-9, -8],
        }
    )
    row = {"priors": "as set", "mean": 0.2, "ci_low": 0.1, "ci_high": 0.3, "converged": True}
    sizes = pd.DataFrame({"variant": models["variant"].repeat(2), "identified": True} | row)
    said = preference(models, sizes)
    assert said.startswith(f"{opening} logistic form of A6: its squared error is 40%")
    assert "For far random moves, the linear form predicts better." in said
