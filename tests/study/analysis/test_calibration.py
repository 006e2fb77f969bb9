"""analyses/calibration.py in small: bounds are the nominal rate plus three Monte Carlo errors."""

import numpy as np
import pandas as pd
import pytest
from calibration import (
    LOPSIDED,
    SCENARIOS,
    SIZES,
    assumption_trial,
    lopsided_trials,
    null_trial,
    slope_trial,
)
from helpers import simulated
from inputs import ROOT
from placebos import pairings, placebo_trial

import causalprobe as cp
from causalprobe.study.analysis.evidence import scopes
from causalprobe.study.analysis.rules import gap
from causalprobe.study.samples.source import item_means
from causalprobe.study.simulation.simulator import Simulator


def rates(trials):
    return pd.DataFrame(list(trials)).astype(float).mean()


@pytest.mark.parametrize("name", ["templates and probes", "constant α, logistic link"])
@pytest.mark.heavy
def test_false_verdicts_are_rare_where_one_scale_and_the_lemmas_alone_mislead(name):
    found = rates(null_trial(SCENARIOS[name], seed) for seed in range(50)).to_dict()
    assert (
        max(found[rule, "any verdict"] for rule in ("gap", "baseline", "match-subject"))
        <= 0.05 + 3 * 0.031
    )
    assert found["gap", "any, by lemmas and one scale"] > 0.4


def test_placebos_made_of_real_noise_are_rarely_found():
    means, pairs = pairings(pd.read_parquet(ROOT / "data" / "samples.parquet"))
    trials = (placebo_trial(means, pairs["two arms' controls"], "template", s) for s in range(50))
    assert rates(trials).max() <= 0.05 + 3 * 0.031


@pytest.mark.parametrize("name", LOPSIDED)
def test_small_datasets_do_not_break_the_pooled_test(name):
    assert rates(lopsided_trials(LOPSIDED[name], 1000)).item() <= 0.05 + 3 * 0.007


def test_null_slopes_are_rarely_rejected():
    layout = cp.Layout(subjects=8, distractors=7, items=SIZES, radii=3)
    assert rates(slope_trial(layout, seed) for seed in range(50)).max() <= 0.05 + 3 * 0.031


@pytest.mark.heavy
def test_assumptions_are_violated_when_broken_and_not_when_kept():
    found = rates(assumption_trial(cp.Layout(radii=1), seed) for seed in range(5))
    assert all(
        rate >= 0.8 if state == "broken" else rate == 0 for (_, state), rate in found.items()
    )


def test_the_shortcut_to_item_means_equals_reducing_the_table():
    simulator = cp.Layout(items=5, radii=2)
    simulator = Simulator(cp.Truth(template_sd=0.1, probe_sd=0.1), simulator, 0)
    quick, reduced = simulator.means(), item_means(simulator.table())
    assert quick.arms == reduced.arms and quick.items.equals(reduced.items[quick.items.columns])
    assert reduced.values.keys() == quick.values.keys() and reduced.factors == quick.factors
    for name, values in quick.values.items():
        np.testing.assert_allclose(reduced.values[name], values, atol=1e-6)


@pytest.mark.slow
def test_simulated_means_are_the_parameters():
    truth = cp.Truth(alpha=0.2, epsilon=0.1, ceiling=0.6)
    layout = cp.Layout(
        datasets=2, items=10_000, subjects=10_000, distractors=10_000, radii=1, draws=1
    )
    e = scopes(Simulator(truth, layout, 0).means(), "prob")["all"]
    assert (e.M("identity") - e.M("swap-subspace", swapped=True)).mean() == pytest.approx(
        0.2, abs=0.003
    )
    assert e.M("baseline", [9216.0]).mean() == pytest.approx(0.6, abs=0.004)


@pytest.mark.slow
def test_power_from_pilots_matches_fresh_studies(tmp_path):
    truth = cp.Truth(
        alpha_ratio={"match-subject": 0.88}, gamma=0, epsilon=0.3, template_sd=0.1, noise=0.005
    )
    studies = [Simulator(truth, cp.Layout(radii=1), seed).means() for seed in range(100)]

    def detected(means):
        pooled = (scopes(means, scale)["all"] for scale in ("prob", "logit"))
        return all(gap(e, "match-subject", None, cp.Margins()).p_value < 0.01 for e in pooled)

    actual = np.mean([detected(means) for means in studies])
    options = {"ratio": 0.88, "intervention": "match-subject", "simulations": 40}
    predicted = [cp.power(pilot, **options).table.query("pilot")["power"] for pilot in studies[:6]]
    assert 0.3 < actual < 0.9 and np.mean(predicted) == pytest.approx(actual, abs=0.15)
    found = cp.power(simulated(truth), tmp_path, **options)
    assert len(found.needed) and (found.needed["power"] >= 0.8).all()
    assert (tmp_path / "power.png").stat().st_size > 10_000
