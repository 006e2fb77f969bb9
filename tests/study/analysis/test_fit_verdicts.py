"""`converged` and `identified`, as docs/methods/fit.md gives them, on draws set by hand."""

from math import nan
from types import SimpleNamespace

import numpy as np
import pytest
from by_hand import NOISE, UNTESTABLE

from causalprobe.inference.reasons import Reason, Untestable
from causalprobe.study.analysis.bayes import measures, parameters
from causalprobe.study.analysis.bayes.convergence import has_converged, needs_longer_chains
from causalprobe.study.analysis.bayes.equation import VARIANTS
from causalprobe.study.analysis.bayes.measures import Key, Plain
from causalprobe.study.wording.fit import Fitted
from causalprobe.study.wording.reasons import Lacks


@pytest.mark.parametrize(
    ("r_hat", "ess", "divergences", "converged"),
    [
        (1.01, 400, 0, True),
        (1.011, 400, 0, False),
        (1.01, 399, 0, False),
        (1.01, 400, 1, False),
        (nan, nan, 0, False),
    ],
)
def test_convergence_needs_r_hat_ess_and_no_divergence(r_hat, ess, divergences, converged):
    assert has_converged(r_hat, ess, divergences) == converged


@pytest.mark.parametrize(
    ("change", "again"),
    [
        ({}, True),
        ({"converged": True}, False),
        ({"divergences": 1}, False),
        ({"draws": 1499}, False),
    ],
)
def test_a_full_fit_that_misses_only_r_hat_or_ess_is_drawn_again(change, again):
    slow = {"converged": False, "divergences": 0, "draws": 1500}
    assert needs_longer_chains(slow | change) == again


CURVES = {"Delta", "Delta_paper"}
EVERY = {"alpha", "gamma", "epsilon", "ceiling", "alpha_ratio", "alpha_arm", *CURVES}
PULLS = {"alpha", "alpha_ratio", "alpha_arm"}
USUAL = Plain(0.5, 0.4, 0.6)
NO_ARM = Reason(Lacks.ARM, arm="an")
NO_DENOMINATOR = Reason(Untestable.DENOMINATOR_NOT_POSITIVE, name="α")
NO_SCALE = Reason(Fitted.NO_PAPER_SCALE)


def fitted(monkeypatch, *, where="one", variant="relaxed", sampled=True, radii=(1.0,), **case):
    """parameters.csv. Each posterior is a tenth as wide as its prior, but as `case` has it `where`."""

    def of(dataset, name, usual):
        return case.get(name, usual) if dataset == where else usual

    def draws_of(stage, dataset, key):
        mean = of(dataset, "means", {}).get(key.parameter, 0)
        width = of(dataset, "widths", {}).get(key.parameter, 0.1)
        draws = NOISE[:1] / 2 if stage == "prior" else mean + width * NOISE[:1] / 2
        return np.exp(draws) if key.parameter == "alpha_ratio" else draws

    def diagnostics(draws):
        return {"r_hat": case.get("r_hat", 1) if np.isclose(draws.mean(), 0.5) else 1}

    monkeypatch.setattr(parameters, "draws_of", draws_of)
    monkeypatch.setattr(parameters, "diagnostics", diagnostics)
    monkeypatch.setattr(measures, "plain", lambda e, *_: of(e.dataset, "plain", USUAL))
    keys = [*map(Key, EVERY), Key("alpha_ratio", "arm")]
    keys += [Key("Delta_paper", radius=radius) for radius in radii]
    observed = SimpleNamespace(
        contrasts=dict.fromkeys(keys, SimpleNamespace(used=[1, case.get("two") != "unused"])),
        lacking={key: NO_ARM for key in keys if {*key} & {*case.get("lacks", ())}},
        datasets=["one", "two"],
        arms=["arm"],
        deltas={radius: radius for radius in radii},
    )
    evidence = {
        name: SimpleNamespace(
            dataset=name, clusters=SimpleNamespace(problem=of(name, "problem", None))
        )
        for name in ("all", *observed.datasets)
    }
    stages = ("posterior", "prior") if sampled else ()
    table = parameters.parameter_table(evidence, observed, VARIANTS[variant], *stages)
    return table.set_index(["dataset", "parameter"]).sort_index()


def causes(rows):
    assert rows["identified"].tolist() == [not reasons for reasons in rows["reason"]]
    return {name: reasons[0].cause for name, reasons in rows["reason"].items() if reasons}


@pytest.mark.parametrize(
    ("case", "unidentified", "why"),
    [
        ({}, set(), None),
        ({"where": "all"}, set(), None),
        ({"widths": dict.fromkeys(EVERY, 0.69)}, set(), None),
        ({"widths": {"gamma": 0.71}}, {"gamma"}, Fitted.MOSTLY_PRIOR),
        ({"widths": {"alpha_ratio": 0.71}}, {"alpha_ratio", "alpha_arm"}, Fitted.MOSTLY_PRIOR),
        ({"widths": {"gamma": 0.7}}, set(), None),
        ({"widths": {"ceiling": 1e-12, "gamma": 1.04e-12}}, {"ceiling"}, Fitted.FIXED),
        ({"lacks": ["alpha"], "widths": {"alpha": 1}}, {"alpha", "alpha_arm"}, Lacks.ARM),
        ({"lacks": ["alpha_ratio"]}, {"alpha_ratio", "alpha_arm"}, Lacks.ARM),
        ({"lacks": ["Delta_paper"]}, CURVES, Lacks.ARM),
        ({"where": "two", "two": "unused"}, EVERY, Fitted.DATASET_LACKS_ROWS),
        ({"means": {"Delta": 1, "Delta_paper": 1.5, "gamma": 1.5}}, set(), None),
        ({"means": {"Delta": 1.001}}, {"Delta"}, Fitted.PASSES_ONE),
        ({"means": {"Delta": 1.001}, "variant": "literal"}, set(), None),
        ({"means": {"gamma": 0.5}, "r_hat": 1.3}, set(), None),
        ({"means": {"gamma": 0.5}, "r_hat": 1.31}, {"gamma"}, Fitted.CHAINS_DISAGREE),
        ({"plain": Plain(-1, -2, 0)}, set(), None),
        ({"plain": Plain(-1, -2, -0.01)}, PULLS, Fitted.OUT_OF_RANGE),
        ({"plain": Plain(problem=NO_DENOMINATOR)}, EVERY, NO_DENOMINATOR.cause),
        ({"plain": Plain(problem=NO_SCALE)}, EVERY, NO_SCALE.cause),
        ({"problem": UNTESTABLE.problem}, EVERY, UNTESTABLE.problem.cause),
    ],
)
def test_a_parameter_is_identified_unless_something_stands_in_the_way(
    monkeypatch, case, unidentified, why
):
    rows = fitted(monkeypatch, **case).loc[case.get("where", "one")]
    assert causes(rows) == dict.fromkeys(unidentified, why)
    assert rows["mean"].isna().all() == (why is NO_DENOMINATOR.cause)


@pytest.mark.parametrize(
    ("case", "unidentified"),
    [
        ({"means": {"Delta": 1.001}}, {"Delta"}),
        ({"plain": Plain(-1, -2, -0.01)}, PULLS),
        ({"means": {"gamma": 0.5}, "r_hat": 1.31}, {"gamma"}),
        ({"plain": Plain(problem=NO_DENOMINATOR)}, set()),
        ({"widths": {"gamma": 0.71}}, set()),
    ],
)
def test_a_pooled_value_fails_with_a_dataset_that_contradicts_a6_but_not_a_vague_one(
    monkeypatch, case, unidentified
):
    pooled = fitted(monkeypatch, **case).loc["all"]
    assert causes(pooled) == dict.fromkeys(unidentified, Fitted.PART_CONTRADICTS)
    assert all(x[0].facts == {"datasets": ["one"]} for x in pooled["reason"] if x)


def test_a_pooled_curve_needs_every_dataset_but_a_pooled_level_does_not(monkeypatch):
    pooled = fitted(monkeypatch, two="unused").loc["all"]
    assert causes(pooled) == dict.fromkeys(CURVES, Fitted.PART_CONTRADICTS)


def test_a_pooled_value_keeps_a_reason_of_its_own(monkeypatch):
    pooled = fitted(monkeypatch, where="all", two="unused", problem=UNTESTABLE.problem).loc["all"]
    assert causes(pooled) == dict.fromkeys(EVERY, UNTESTABLE.problem.cause)


def test_without_a_posterior_there_are_only_the_plain_estimates(monkeypatch):
    table = fitted(monkeypatch, sampled=False)
    assert not table["identified"].any() and table["mean"].isna().all()
    columns = ["plain", "plain_low", "plain_high", "delta"]
    assert table.loc[("one", "Delta"), columns].tolist() == [*USUAL[:3], 1]


@pytest.mark.parametrize(
    ("variant", "lacks", "expected"),
    [("relaxed", 3.0, [0, 0, 0]), ("relaxed", 2.0, [1, 0, 1]), ("literal", 3.0, [1, 1, 0])],
)
def test_with_a_free_ceiling_delta_needs_the_farthest_radius_too(
    monkeypatch, variant, lacks, expected
):
    rows = fitted(monkeypatch, variant=variant, radii=(1.0, 2.0, 3.0), lacks=[lacks]).loc["one"]
    assert rows.loc["Delta", "identified"].tolist() == expected
    assert rows.loc["Delta_paper", "identified"].tolist() == [x != lacks for x in (1, 2, 3)]
