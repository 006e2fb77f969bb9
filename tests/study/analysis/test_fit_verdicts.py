"""`converged` and `identified`, as docs/fit.md gives them, on draws set by hand."""

from math import nan
from types import SimpleNamespace

import numpy as np
import pytest
from by_hand import NOISE, UNTESTABLE

from causalprobe.inference.reasons import Reason, Untestable
from causalprobe.study.analysis.bayes import measures, parameters
from causalprobe.study.analysis.bayes.convergence import has_converged, needs_longer_chains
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


EVERY = {"alpha", "gamma", "epsilon", "ceiling", "alpha_ratio", "alpha_arm", "Delta"}
USUAL = Plain(0.5, 0.4, 0.6)
NO_ARM = Reason(Lacks.ARM, arm="an")
NO_DENOMINATOR = Reason(Untestable.DENOMINATOR_NOT_POSITIVE, name="α")


@pytest.fixture
def fitted(monkeypatch):
    """parameters.csv, where each posterior is a tenth as wide as its prior unless in `widths`."""

    def table(widths=(), plain=USUAL, lacks=(), dataset="one", problem=None, **fields):
        def draws_of(stage, dataset, key):
            width = 2 if stage == "prior" else 2 * dict(widths).get(key.parameter, 0.1)
            return (
                np.exp(width * NOISE[:1]) if key.parameter == "alpha_ratio" else width * NOISE[:1]
            )

        monkeypatch.setattr(parameters, "draws_of", draws_of)
        monkeypatch.setattr(measures, "plain", lambda *_: plain)
        keys = [*map(Key, EVERY), Key("alpha_ratio", "arm"), Key("Delta", radius=1.0)]
        contrasts = {
            key: SimpleNamespace(problem=NO_ARM if key.parameter in lacks else None, used=[1, 0])
            for key in [*keys, Key("Delta", "baseline", 1.0)]
        }
        contrasts[Key("Delta", "baseline", 2.0)] = SimpleNamespace(problem=NO_ARM)
        usual = {"swaps": True, "not_monotone": [], "deltas": {1.0: 1.0}, "posterior": "posterior"}
        observed = SimpleNamespace(
            **usual | fields,
            **{"contrasts": contrasts, "datasets": ["one", "unused"], "arms": ["arm"]},
            **{"variant": None, "dataset": np.zeros(2, int)},
        )
        e = SimpleNamespace(dataset=dataset, clusters=SimpleNamespace(problem=problem))
        rows = parameters.parameter_table({dataset: e}, observed, observed.posterior, "prior")
        return rows.set_index("parameter")

    return table


@pytest.mark.parametrize(
    ("case", "unidentified", "why"),
    [
        ({}, set(), None),
        ({"dataset": "all"}, set(), None),
        ({"widths": dict.fromkeys(EVERY, 0.69)}, set(), None),
        ({"widths": {"gamma": 0.71}}, {"gamma"}, Fitted.MOSTLY_PRIOR),
        ({"widths": {"alpha_ratio": 0.71}}, {"alpha_ratio", "alpha_arm"}, Fitted.MOSTLY_PRIOR),
        ({"widths": {"gamma": 0.7}}, set(), None),
        ({"widths": {"ceiling": 0.25e-12, "gamma": 0.26e-12}}, {"ceiling"}, Fitted.FIXED),
        ({"lacks": ["alpha"], "widths": {"alpha": 1}}, {"alpha", "alpha_arm"}, Lacks.ARM),
        ({"lacks": ["alpha_ratio"]}, {"alpha_ratio", "alpha_arm"}, Lacks.ARM),
        ({"dataset": "unused"}, EVERY, Fitted.DATASET_LACKS_ROWS),
        ({"swaps": False}, EVERY - {"Delta", "ceiling"}, Fitted.INSEPARABLE),
        ({"not_monotone": ["one"]}, {"Delta"}, Fitted.NOT_MONOTONE),
        ({"not_monotone": ["unused"]}, set(), None),
        ({"plain": Plain(-1, -2, 0)}, set(), None),
        (
            {"plain": Plain(-1, -2, -0.01)},
            {"alpha", "alpha_ratio", "alpha_arm"},
            Fitted.OUT_OF_RANGE,
        ),
        ({"plain": Plain(problem=NO_DENOMINATOR)}, EVERY, NO_DENOMINATOR.cause),
        ({"problem": UNTESTABLE.problem}, EVERY, UNTESTABLE.problem.cause),
    ],
)
def test_a_parameter_is_identified_unless_something_stands_in_the_way(
    fitted, case, unidentified, why
):
    table = fitted(**case)
    found = {
        name: row["reason"][0].cause for name, row in table.iterrows() if not row["identified"]
    }
    assert found == dict.fromkeys(unidentified, why)
    assert table["identified"].tolist() == [not reasons for reasons in table["reason"]]
    assert table["mean"].isna().all() == (why is NO_DENOMINATOR.cause)


def test_without_a_posterior_there_are_only_the_plain_estimates(fitted):
    table = fitted(posterior=None)
    assert not table["identified"].any() and table["mean"].isna().all()
    assert table.loc["Delta", ["plain", "plain_low", "plain_high", "delta"]].tolist() == [
        *USUAL[:3],
        1,
    ]


def test_the_papers_arms_without_a_baseline_identify_nothing(fitted):
    assert not fitted(swaps=False, deltas={})["identified"].any()


def test_with_the_papers_arms_damage_needs_its_own_radius_and_the_ceiling_the_farthest(fitted):
    identified = fitted(swaps=False, deltas={1.0: 1.0, 2.0: 2.0})["identified"]
    assert identified["Delta"].tolist() == [True, False] and not identified["ceiling"]
