"""Each claim's verdict on both sides of each bound, on logit differences set by hand."""

import numpy as np
import pytest
from by_hand import ITEMS, around, spanning, t_for

from causalprobe.circuits.analysis import SUFFICIENT, Why, judged, under_both
from causalprobe.inference.claims import Where
from causalprobe.inference.clusters import Clusters
from causalprobe.inference.judging import Judge, Level, Levels

JUDGE = Judge(Clusters(np.zeros(ITEMS, int)))


def claims(kept=1.0, lost=1.0, added=(1.0,), random=(0.0,) * 19, R=4.0, judge=JUDGE):
    """Each is a share of R. The empty circuit has a logit difference of 3."""
    shares = [1, 0, kept, 1 - lost, *(kept - x for x in added), *random]
    m = np.array([3 + R * x * np.ones(ITEMS) for x in shares])
    groups = [f"g{n}" for n in range(len(added))]
    return {row["group"] or row["claim"]: row for row in judged(m, groups, judge, SUFFICIENT)}


def check(row, low, high, verdict):
    why = {"yes": Where.INSIDE, "no": Where.OUTSIDE, "undecided": Where.CROSSES}[verdict]
    assert (row["verdict"], row["reason"].cause, row["p_adjusted"] < 0.05) == (
        verdict,
        why,
        verdict == "yes",
    )
    assert [row["ci_low"], row["ci_high"]] == pytest.approx([low, high], abs=1e-3)


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (0.801, 1.199, "yes"),
        (0.799, 1.199, "undecided"),
        (0.801, 1.201, "undecided"),
        (0.5, 0.799, "no"),
        (0.5, 0.801, "undecided"),
        (1.201, 1.5, "no"),
        (1.199, 1.5, "undecided"),
    ],
)
def test_sufficient(low, high, verdict):
    check(claims(kept=spanning(low, high))["sufficient"], low, high, verdict)


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [(0.801, 1.5, "yes"), (0.799, 1.5, "undecided"), (0.5, 0.801, "undecided"), (0.5, 0.799, "no")],
)
def test_necessary(low, high, verdict):
    check(claims(kept=0.5, lost=spanning(low, high))["necessary"], low, high, verdict)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (0.051, 0.2, "yes"),
        (0.049, 0.2, "undecided"),
        (-0.049, 0.049, "no"),
        (-0.049, 0.051, "undecided"),
    ],
)
def test_needed(sign, low, high, verdict):
    low, high = sorted((sign * low, sign * high))
    check(claims(added=[spanning(low, high)])["g0"], low, high, verdict)


@pytest.mark.parametrize(("p", "verdict"), [(0.015, "yes"), (0.03, "undecided")])
def test_the_groups_are_one_family_and_the_other_claims_stand_alone(p, verdict):
    found = claims(lost=around(0.8 + t_for(0.04), 1), added=[around(0.05 + t_for(p), 1), 0.0])
    assert (found["g0"]["verdict"], found["necessary"]["verdict"]) == (verdict, "yes")


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [(0.1, 0.499, "yes"), (0.1, 0.501, "undecided"), (0.499, 0.9, "undecided"), (0.501, 0.9, "no")],
)
def test_specific_needs_a_smaller_error_than_the_random_circuits_mean(side, low, high, verdict):
    row = claims(kept=1 + side * spanning(low, high), random=[0.5, 1.5] * 10)["specific"]
    assert row["verdict"] == verdict and row["rivals"] == pytest.approx([0.5, 1.5] * 10)
    assert [row["ci_low"], row["ci_high"]] == pytest.approx([low - 0.5, high - 0.5], abs=1e-3)


def test_specific_counts_every_rival_and_an_overshoot_as_an_error():
    row = claims(kept=1.25, random=[1.125] + [0.0] * 19)["specific"]
    assert [row["estimate"], row["p_adjusted"]] == pytest.approx([0.25 - 19.125 / 20, 2 / 21])
    assert claims(kept=0.875)["specific"]["estimate"] == pytest.approx(0.125 - 1)


def test_specific_allows_for_an_error_of_either_sign():
    rivals = [1 - around(0.5, 0.2)] * 19  # whose noise the circuit shares
    assert claims(kept=1 - around(0.01, 0.2), random=rivals)["specific"]["verdict"] == "undecided"


@pytest.mark.parametrize(
    ("best", "count", "p", "verdict"),
    [
        (0.5, 19, 1 / 20, "yes"),
        (0.75, 19, 2 / 20, "undecided"),
        (1.25, 38, 2 / 39, "undecided"),
        (1.0, 39, 2 / 40, "yes"),
    ],
)
def test_specific_needs_its_rank_and_ties_count_against_it(best, count, p, verdict):
    row = claims(kept=0.75, random=[best] + [0.0] * (count - 1))["specific"]
    assert (row["verdict"], row["p_adjusted"]) == (verdict, pytest.approx(p))
    assert row["reason"].cause == (Where.INSIDE if verdict == "yes" else Why.RIVALLED)


@pytest.mark.parametrize(("low", "does_task"), [(0.01, True), (-0.01, False)])
def test_no_claim_is_judged_unless_the_model_does_the_task(low, does_task):
    for row in claims(R=spanning(low, 4)).values():
        assert (row["verdict"], row["reason"].cause == Why.NO_TASK) == (
            ("yes", False) if does_task else ("undecided", True)
        )


def test_errors_that_cancel_in_the_mean_show_for_one_prompt():
    row = claims(kept=1 + np.resize([0.5, -0.5], ITEMS))["sufficient"]
    measured = [row[x] for x in ("estimate", "prompt_error", "m_model", "m_empty", "m_circuit")]
    assert measured == pytest.approx([1, 0.5, 7, 3, 7])


@pytest.mark.parametrize(
    ("second", "why"), [(1.0, Where.INSIDE), (0.79, Levels.ONLY_ON_AVERAGE), (0.6, Where.CROSSES)]
)
def test_a_claim_must_hold_in_each_of_a_few_templates(second, why):
    first = np.arange(ITEMS) < ITEMS / 2
    levels = [Level("template", "t", x, JUDGE.clusters.take(x), True) for x in (first, ~first)]
    judge = Judge(JUDGE.clusters, levels=levels)
    row = claims(lost=np.where(first, 1, second), judge=judge)["necessary"]
    assert (row["verdict"], row["reason"].cause) == ("yes" if second == 1 else "undecided", why)
    assert [level["effect"] for level in row["levels"]] == pytest.approx([1, second])


@pytest.mark.parametrize(
    ("swap", "mean", "other", "expected"),
    [
        ("yes", "yes", 0.2, ("yes", Why.AGREE)),
        ("no", "no", -0.01, ("no", Why.AGREE)),
        ("yes", "no", 0.01, ("undecided", Why.DIFFER)),
        ("undecided", "yes", 0.2, ("undecided", Why.DIFFER)),
        ("yes", "yes", -0.2, ("undecided", Why.OPPOSITE)),
    ],
)
def test_a_verdict_stands_only_where_both_ablations_agree(swap, mean, other, expected):
    row = {"claim": "needed", "group": "g"}
    both = under_both(
        row | {"verdict": swap, "estimate": 0.1}, row | {"verdict": mean, "estimate": other}
    )
    assert (both["verdict"], both["reason"].cause) == expected
