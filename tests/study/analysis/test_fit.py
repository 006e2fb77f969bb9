import signal
import sys
from dataclasses import replace
from threading import Timer

import numpy as np
import pandas as pd
import pytest
from calibration import LIKE_BERT
from fit_calibration import coverage_trial
from helpers import simulated

import causalprobe as cp
from causalprobe.cli.app import main
from causalprobe.study.analysis.bayes import fitting, sampler
from causalprobe.study.analysis.bayes.compat import arviz
from causalprobe.study.analysis.evidence import scopes
from causalprobe.study.samples.source import item_means
from causalprobe.study.simulation.simulator import Simulator

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def table():
    return simulated(LIKE_BERT)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fit")


@pytest.fixture(scope="module")
def fitted(table, folder):
    return cp.fit(table, folder, draws=1000)


@pytest.fixture
def relaxed_alone(monkeypatch):
    """Spares the sampler the variants that a test does not read."""
    monkeypatch.setattr(fitting, "variants_for", lambda means: [fitting.VARIANTS["relaxed"]])


def pooled(fit):
    rows = fit.parameters.query("dataset == 'all' and intervention == '' and delta.isna()")
    return rows.set_index("parameter")


def test_the_posterior_sits_on_the_plain_estimates_and_near_the_truth(fitted):
    assert fitted.diagnostics["max_r_hat"] < 1.02 and fitted.diagnostics["divergences"] == 0
    truth = Simulator(LIKE_BERT, cp.Layout(radii=1), 0).parameters()
    rows = fitted.parameters.merge(truth).query("dataset == 'all' and identified")
    assert len(rows) >= 17  # noise can take the last free Δ past 1
    assert rows["plain"].between(rows["ci_low"], rows["ci_high"]).all()
    assert ((rows["mean"] - rows["value"]).abs() < 4 * rows["sd"]).all()


def test_delta_is_the_papers_curve_over_its_farthest_value(fitted):
    draws = fitted.posterior["posterior"]
    curve = draws["Delta_paper"].to_numpy()
    np.testing.assert_allclose(draws["Delta"], curve / curve[:, :, -1:])


def test_the_plain_curve_is_the_rise_over_the_room_left(table, fitted):
    M = (
        table.query("swapped and dataset == 'dataset-3'")
        .groupby(["intervention", "radius"])["prob"]
        .mean()
    )
    rise = (M["baseline"] - M["identity", 0]) / (1 - M["identity", 0])
    rows = fitted.parameters.query("dataset == 'dataset-3' and parameter == 'Delta_paper'")
    # They differ by the part of the subspace's pull that a move takes away, which is under α·γ.
    np.testing.assert_allclose(rows["plain"], rise, atol=LIKE_BERT.alpha * LIKE_BERT.gamma)


def test_the_items_checks_pass_skewed_items_and_catch_a_dataset_of_another_shape(table, fitted):
    alpha = fitted.item_checks.query("parameter == 'alpha' and statistic == 'skew'")
    assert (alpha["predicted"] > 0.5).all() and alpha["outside"].sum() <= 1
    own = table.query("dataset == 'dataset-3' and intervention == 'identity' and not swapped")
    odd = table.assign(prob=table["prob"].mask(table.index == own["prob"].idxmax(), 1e-4))
    observed = fitting.observe(scopes(item_means(odd), "prob"), logistic=False)
    checks = fitting.item_checks(observed, fitted.posterior["posterior"].to_dataset(), seed=0)
    row = checks.query("dataset == 'dataset-3' and parameter == 'alpha' and statistic == 'skew'")
    assert (row["observed"] < row["ci_low"]).all() and row["outside"].item()


def test_the_literal_variant_fails_its_predictive_checks_where_it_is_wrong(fitted):
    missed = fitted.predictive.query("stage == 'posterior'").groupby("variant")["outside"].mean()
    assert missed["relaxed"] < 0.1 and missed["literal"] > 0.25


def test_arviz_opens_the_stored_posterior(fitted, folder):
    stored = arviz.from_netcdf(str(folder / "posterior.nc"))
    mean = stored["posterior"]["alpha"].sel(dataset="all").mean().item()
    assert mean == pytest.approx(pooled(fitted).loc["alpha", "mean"])
    assert stored["posterior"]["Delta_paper"].dims == ("chain", "draw", "radius", "dataset")
    summary = arviz.summary(stored, var_names=["gamma"], kind="stats")
    assert "gamma[dataset-3]" in summary.index


@pytest.mark.slow
def test_one_seed_gives_one_posterior_and_a_short_run_is_flagged(table):
    first, second = (cp.fit(table, draws=20, seed=3) for _ in range(2))
    pd.testing.assert_frame_equal(first.parameters, second.parameters)
    assert not first.converged and str(first).startswith("Warning: The A6 fit did not converge")


@pytest.mark.slow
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


@pytest.mark.slow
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
    assert "swap-subspace" in rows.loc["gamma", "reason"] and fit.diagnostics["max_r_hat"] < 1.1
    draws, flags = fit.posterior["posterior"], fit.posterior["constant_data"]
    assert draws["gamma"].isnull().all() and not flags["gamma_identified"].any()
    assert draws.sizes["chain"] == 4 and flags["Delta_paper_identified"].all()
    assert rows.loc["ceiling", "mean"] == pytest.approx(0.5, abs=0.07)
    assert any("no decoded numbers" in note for note in fit.notes)


@pytest.mark.usefixtures("relaxed_alone")
def test_a_0_1_metric_is_warned_about(table):
    assert any("0/1" in note for note in cp.fit(cp.Samples(table, "sd"), draws=50).notes)


@pytest.mark.slow
def test_posterior_intervals_cover_the_truth():
    found = pd.DataFrame(
        coverage_trial(LIKE_BERT, cp.Layout(radii=1), seed) for seed in range(8)
    ).mean()
    assert found.mean() > 0.88 and found["Delta 2304", "pooled"] > 0.7  # whose truth is 1


def test_the_posterior_is_as_wide_as_the_clustered_interval(fitted):
    """The jackknife is an independent route to the same uncertainty."""
    rows = pooled(fitted).loc[["alpha", "epsilon", "ceiling", "gamma"]]
    widths = (rows["ci_high"] - rows["ci_low"]) / (rows["plain_high"] - rows["plain_low"])
    assert widths.between(0.75, 1.25).all()


@pytest.mark.usefixtures("relaxed_alone")
def test_the_pooled_ratio_weights_datasets_by_their_controls_gaps():
    truth = replace(LIKE_BERT, alpha_ratio={"match-subject": 2.0}, ratio_spread=0.9, arm_sd=0.01)
    rows = cp.fit(simulated(truth), draws=200).parameters
    row = rows.query("dataset == 'all' and parameter == 'alpha_ratio'").set_index("intervention")
    assert row.loc["match-subject", "mean"] == pytest.approx(
        row.loc["match-subject", "plain"], 0.02
    )


@pytest.mark.parametrize("template_sd", [0.0, 0.6])
@pytest.mark.usefixtures("relaxed_alone")
def test_templates_get_the_variance_that_is_theirs(template_sd):
    table = simulated(replace(LIKE_BERT, template_sd=template_sd), distractors=1, templates=60)
    fit = cp.fit(table, draws=100)
    shares = fit.variance.query("parameter == 'ceiling'").set_index("factor")["share"]
    true = template_sd**2 / (template_sd**2 + 2 * LIKE_BERT.lemma_sd**2)
    assert shares.sum() == pytest.approx(1) and shares["template"] == pytest.approx(true, abs=0.1)
    alpha = pooled(fit).loc["alpha"]
    wider = (alpha["new_template_high"] - alpha["new_template_low"]) / (
        alpha["ci_high"] - alpha["ci_low"]
    )
    assert wider > 4 if template_sd else wider < 3
    assert (fit.parameters.query("parameter == 'alpha'")["new_template_low"] >= 0).all()


@pytest.mark.parametrize(("name", "column"), [("Delta", "mean"), ("Delta_paper", "Delta_paper")])
def test_the_curve_passes_through_the_radii(fitted, name, column):
    curve = fitted.damage.query("dataset == 'all'")
    radii = fitted.parameters.query("dataset == 'all' and parameter == @name")
    assert len(curve) > 5 * len(radii)
    np.testing.assert_allclose(curve.set_index("delta").loc[radii["delta"], column], radii["mean"])


@pytest.mark.usefixtures("relaxed_alone")
def test_a_planted_curve_that_falls_is_recovered(table):
    def hump(delta):
        return np.interp(delta, [0, 3, 12, 48, 96], [0, 0.02, 0.9, 0.6, 0.3])

    one, planted = "dataset-3", simulated(replace(LIKE_BERT, Delta=hump))
    fit = cp.fit(
        table.assign(prob=table["prob"].mask(table["dataset"] == one, planted["prob"])), draws=200
    )
    true = Simulator(LIKE_BERT, cp.Layout(radii=1), 0).parameters().query("dataset == @one")
    alpha, epsilon, c, gamma = true["value"][:4]
    base = (1 - alpha) * epsilon + alpha * gamma / 2
    rows = fit.parameters.query("dataset == @one and parameter == 'Delta_paper'")
    error = rows["mean"] - hump(rows["delta"]) * (c - base) / (1 - base)
    assert rows["identified"].all() and (error.abs() < 3 * rows["sd"]).all()
    at = rows.set_index("radius")
    assert at.loc[144, "ci_low"] > at.loc[2304, "ci_high"] > at.loc[9216, "ci_high"]

    rows = fit.parameters.query("parameter == 'Delta' and radius == 144").set_index("dataset")
    assert (
        list(rows.index[~rows["identified"]]) == ["all", one] and one in rows.loc["all", "reason"]
    )
    flags = fit.posterior["constant_data"]["Delta_identified"].sel(radius=144)
    assert flags.to_numpy().tolist() == rows["identified"].tolist()
    curve = fit.damage.query("dataset == @one")
    assert (
        not curve.query("mean > 1")["identified"].any()
        and curve.query("delta < 2")["identified"].all()
    )


@pytest.mark.usefixtures("relaxed_alone")
def test_a_ratio_whose_denominator_may_be_0_gets_no_mean():
    rows = cp.fit(simulated(replace(LIKE_BERT, alpha=0)), draws=100).parameters
    ratios = rows.query("dataset == 'all' and parameter in ('gamma', 'alpha_ratio')")
    assert len(ratios) == 6 and not ratios["identified"].any()
    assert ratios[["mean", "ci_low", "ci_high"]].isna().all(axis=None)


@pytest.mark.usefixtures("relaxed_alone")
def test_the_logistic_variant_finds_its_own_truth():
    truth = replace(LIKE_BERT, link="logistic", alpha=1.2)
    fit = cp.fit(simulated(truth), variant="logistic", draws=100)
    assert fit.parameters.query("parameter == 'Delta_paper'")["mean"].isna().all()
    for name in ("alpha", "gamma", "epsilon"):
        row = pooled(fit).loc[name]
        assert abs(row["mean"] - getattr(truth, name)) < 4 * row["sd"]


def test_the_logistic_variant_is_refused_without_log_odds(table):
    with pytest.raises(cp.InputError, match="needs log-odds"):
        cp.fit(cp.Samples(table, "sd"), variant="logistic")


@pytest.mark.parametrize("make", [lambda: cp.Priors(alpha=0.1), lambda: cp.Prior("0", 1, 1)])
def test_a_prior_of_the_wrong_type_is_refused(make):
    with pytest.raises(cp.InputError, match=r"must be (Prior|float), not"):
        make()


def test_ctrl_c_while_sampling_exits_130_and_keeps_the_old_fit(
    table, fitted, folder, tmp_path, monkeypatch
):
    def start_and_interrupt(*arguments, sample=sampler.nutpie.sample, **options):
        Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
        return sample(*arguments, **options)

    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    before = contents()
    table.to_parquet(source := tmp_path / "samples.parquet")
    monkeypatch.setattr(sampler.nutpie, "sample", start_and_interrupt)
    flags = ["--out", str(folder), "--posterior-draws", "20000"]
    monkeypatch.setattr(sys, "argv", ["causalprobe", "fit", str(source), *flags])
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    with pytest.raises(SystemExit) as stop:
        main()
    signal.signal(signal.SIGINT, usual)
    assert stop.value.code == 130 and contents() == before


@pytest.mark.parametrize(
    ("draws", "first", "thins"),
    [
        (1500, {"converged": False, "divergences": 0}, [1, 4]),
        (1500, {"converged": True, "divergences": 0}, [1]),
        (1500, {"converged": False, "divergences": 3}, [1]),
        (1000, {"converged": False, "divergences": 0}, [1]),
    ],
)
def test_chains_that_mix_slowly_are_drawn_again_longer(draws, first, thins, table, monkeypatch):
    asked, sample = [], fitting.sample_posterior

    def briefly(observed, priors, *, draws, seed, thin):
        asked.append(thin)
        return sample(observed, priors, draws=10, seed=seed, thin=1)

    monkeypatch.setattr(fitting, "sample_posterior", briefly)
    monkeypatch.setattr(fitting, "_convergence", lambda *_: first | {"draws": draws})
    evidence = scopes(item_means(table), "prob")
    relaxed = [fitting.VARIANTS["relaxed"]]
    fitting.fit_variants(evidence, relaxed, cp.Priors(), draws=draws, seed=0)
    assert asked == thins
