import numpy as np
import pytest
from helpers import simulated

import causalprobe as cp
from causalprobe.study.analysis.assumptions.paper import ASSUMPTIONS
from causalprobe.study.simulation.scenario import BREAKABLE

FIRM = {
    "alpha-higher",
    "alpha-lower",
    "equivalent",
    "supported",
    "violated",
    "as-predicted",
    "opposite",
}


def overall(table, **options):
    rows = cp.check(table, **options).assumptions.query("check == 'overall' and dataset == 'all'")
    return rows.set_index("assumption")["verdict"].to_dict()


def test_all_are_supported_where_all_hold():
    assert overall(simulated()) == dict.fromkeys(BREAKABLE, "supported")
    assert tuple(a.name for a in ASSUMPTIONS) == BREAKABLE


@pytest.mark.parametrize("name", BREAKABLE)
def test_each_is_violated_where_it_is_broken(name):
    assert overall(simulated(cp.Truth(violate=[name])))[name] == "violated"


def test_a_ceiling_that_was_never_reached_is_not_called_wrong():
    table = simulated(radii=3)
    checks = (
        cp.check(table[table["radius"] <= 9])
        .assumptions.query("dataset == 'all'")
        .set_index("check")
    )
    assert checks.loc["c = 1", "verdict"] == "inconclusive"


def test_a_users_assumption_is_judged_like_the_papers():
    def own(name, **bounds):
        return cp.Assumption(
            name, "", "", [cp.Check("M", lambda e: e.mean(e.M("identity")), **bounds)]
        )

    absent = cp.Assumption(
        "absent", "", "", [cp.Check("M", lambda e: e.mean(e.M("nothing")), low=0)]
    )
    table = simulated()
    middle = table.query("intervention == 'identity' and not swapped")["prob"].mean()
    found = overall(
        table,
        assumptions=[own("low", high=0.5), own("high", low=0.5), own("edge", low=middle), absent],
    )
    assert list(found.values())[-4:] == ["supported", "violated", "inconclusive", "untestable"]


ONLY_POOLED = ("one dataset", "only one subject")
DEGENERATE = {
    "do not vary": lambda t: t.assign(
        **dict.fromkeys([c for c in t if c.startswith("n_")] + ["prob"], 0.25)
    ),
    "only one subject": lambda t: t.assign(
        subject=t["subject"].mask(t["dataset"] == "dataset-1", "x")
    ),
    "one item": lambda t: t[t["item"] == t["item"].iloc[0]],
    "one dataset": lambda t: t[t["dataset"] == "dataset-1"],
    "no item has": lambda t: t.assign(prob=np.nan),
    "the table has no": lambda t: t[t["intervention"] == "verb-spherical"].query(
        "not control and not swapped"
    ),
}


@pytest.mark.parametrize("reason", DEGENERATE)
def test_degenerate_tables_get_a_reason_and_no_pooled_verdict(reason):
    table = DEGENERATE[reason](simulated(datasets=2, items=20))
    compared = cp.compare(table)
    for rows in (compared.comparisons, compared.hypotheses, cp.check(table).assumptions):
        rows = rows if reason not in ONLY_POOLED else rows[rows["dataset"] == "all"]
        assert not set(rows["verdict"]) & FIRM
        assert (rows["reason"].str.len() > 10).all()
    assert compared.comparisons["reason"].str.contains(reason).any()
    if reason != "one dataset":
        assert set(compared.answers["answer"]) == {"undecided"}


def test_a_factor_with_one_level_is_held_fixed_and_says_so():
    compared = cp.compare(simulated(datasets=2, items=20).assign(subject="x"))
    assert set(compared.answers["held_fixed"]) == {"subject, template, probe"}
    assert compared.answers["covers"].str.fullmatch(r"distractor \(\d+\)").all()


@pytest.mark.parametrize(
    "truth",
    [cp.Truth(subject_weight=0.3), cp.Truth(link="logistic", alpha=1, epsilon=0.05, ceiling=0.5)],
)
def test_data_made_from_the_five_arguments_break_a6_but_not_a6_prime(truth):
    verdicts = overall(simulated(truth))
    assert verdicts["A6"] == "violated" and verdicts["A6'"] != "violated"


def test_a_fall_of_the_error_over_the_arms_radii_breaks_a5():
    table = simulated(cp.Truth(epsilon=0.1))
    near = (table["intervention"] == "baseline") & (table["radius"] <= 9)
    assert overall(table)["A5"] == "supported"
    assert (
        overall(table.assign(prob=table["prob"].mask(near, 0.7 * table["prob"])))["A5"]
        == "violated"
    )


def test_one_dataset_is_still_judged_on_its_own():
    compared = cp.compare(simulated(cp.Truth(alpha_ratio={"match-subject": 0.3}), datasets=1))
    assert compared.answers[["dataset", "answer"]].iloc[0].tolist() == ["dataset-1", "yes"]
