import numpy as np
import pandas as pd
import pytest
from calibration import LIKE_BERT
from fit_calibration import coverage_trial
from helpers import simulated

import causalprobe as cp
from causalprobe.study.bayes.compat import arviz
from causalprobe.study.simulation import Simulator


@pytest.fixture(scope="module")
def table():
    return simulated(LIKE_BERT)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fit")


@pytest.fixture(scope="module")
def fitted(table, folder):
    return cp.fit(table, folder, draws=1000)


def pooled(fit):
    rows = fit.parameters.query("dataset == 'all' and intervention == '' and parameter != 'Delta'")
    return rows.set_index("parameter")


def test_the_posterior_sits_on_the_plain_estimates_and_near_the_truth(fitted):
    assert fitted.diagnostics["max_r_hat"] < 1.02 and fitted.diagnostics["divergences"] == 0
    truth = Simulator(LIKE_BERT, cp.Layout(radii=1), 0).parameters()
    rows = fitted.parameters.merge(truth).query("dataset == 'all' and identified")
    assert len(rows) == 18
    possible = rows.query("parameter != 'Delta' or plain < 1")  # noise can take a plain Δ past 1
    assert possible["plain"].between(possible["ci_low"], possible["ci_high"]).all()
    assert ((rows["mean"] - rows["value"]).abs() < 4 * rows["sd"]).all()


def test_delta_rises_in_every_draw(fitted):
    assert (fitted.posterior["posterior"]["Delta"].diff("radius") >= -1e-12).all()


def test_the_literal_variant_fails_its_predictive_checks_where_it_is_wrong(fitted):
    missed = fitted.predictive.query("stage == 'posterior'").groupby("variant")["outside"].mean()
    assert missed["relaxed"] < 0.1 and missed["literal"] > 0.25


def test_arviz_opens_the_stored_posterior(fitted, folder):
    stored = arviz.from_netcdf(str(folder / "posterior.nc"))
    mean = stored["posterior"]["alpha"].sel(dataset="all").mean().item()
    assert mean == pytest.approx(pooled(fitted).loc["alpha", "mean"])


def test_one_seed_gives_one_posterior_and_a_short_run_is_flagged(table):
    first, second = (cp.fit(table, draws=20, seed=3) for _ in range(2))
    pd.testing.assert_frame_equal(first.parameters, second.parameters)
    assert not first.converged and str(first).startswith("Warning: The A6 fit did not converge")


def test_a_prior_that_overrules_the_data_is_never_printed_as_a_finding(table):
    fit = cp.fit(
        table, priors=cp.Priors(gamma=cp.Prior(0.5, 0.002, 0.001)), draws=200, sensitivity=True
    )
    gamma = pooled(fit).loc["gamma"]
    assert gamma["mean"] == pytest.approx(0.5, abs=0.01) and not gamma["identified"]
    assert "not identified" in str(fit)
    widths = fit.sensitivity.query("parameter == 'gamma' and variant == 'relaxed'").set_index(
        "priors"
    )
    widths = widths["ci_high"] - widths["ci_low"]
    assert widths["half as wide"] < widths["as set"] < widths["twice as wide"]


def test_the_papers_arms_alone_are_fitted_and_marked(table):
    paper = table[
        ~table["control"] & ~table["swapped"] & ~table["intervention"].str.contains("swap|random")
    ]
    fit = cp.fit(paper.iloc[:, :11].assign(prob=paper["prob"]), draws=200)
    rows = pooled(fit)
    assert rows["identified"].to_dict() == {
        "alpha": False,
        "epsilon": False,
        "ceiling": True,
        "gamma": False,
    }
    assert "swap-subspace" in rows.loc["gamma", "reason"] and np.isfinite(rows["mean"]).all()
    assert rows.loc["ceiling", "mean"] == pytest.approx(0.5, abs=0.07)
    assert any("no decoded numbers" in note for note in fit.notes)


def test_a_0_1_metric_is_warned_about(table):
    assert any("0/1" in note for note in cp.fit(cp.Samples(table, "sd"), draws=50).notes)


def test_posterior_intervals_cover_the_truth():
    found = pd.DataFrame(
        coverage_trial(LIKE_BERT, cp.Layout(radii=1), seed) for seed in range(8)
    ).mean()
    assert found.mean() > 0.88 and found["Delta 2304", "pooled"] > 0.7  # whose truth is 1
