"""`test` where the reference has several rows for each unit: draws, or plain repeats."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import causalprobe as cp

LONG = {"outcome": "y", "condition": "arm", "reference": "random", "unit": "prompt"}
DRAWS = LONG | {"draws": "direction"}


def steered(effect, draws=39, seed=0):
    """The random directions' effects are evenly spread from −1 to 1, and differ little by prompt."""
    rng = np.random.default_rng(seed)
    y = np.append(effect, np.linspace(-1, 1, draws))[:, None] + rng.normal(0, 0.01, (draws + 1, 30))
    direction, prompt = np.indices(y.shape).reshape(2, -1)
    return pd.DataFrame(
        {
            "prompt": prompt,
            "arm": np.where(direction, "random", "steer"),
            "direction": [f"r{number}" if number else "" for number in direction],
            "y": (y + rng.normal(5, 1, 30)).ravel(),
        }
    )


def only(table, **options):
    (row,) = cp.paired_test(table, **options).tests.itertuples()
    return row


@pytest.mark.parametrize(
    ("effect", "verdict"), [(3, "higher"), (-3, "lower"), (0.7, "like-random"), (0, "inconclusive")]
)
def test_a_direction_must_stand_out_among_the_draws(effect, verdict):
    result = cp.paired_test(steered(effect), **DRAWS)
    (row,) = result.tests.itertuples()
    assert (row.verdict, row.draws) == (verdict, 39)
    assert (
        (row.p_adjusted <= 0.05)
        == row.reason.endswith("it stands out among the draws")
        == (abs(effect) == 3)
    )
    assert ("does not stand out" in row.reason) == (verdict == "like-random")
    ends = row.estimate, row.random_low, row.random_high
    assert ends == pytest.approx((effect, -0.95, 0.95), abs=0.01)
    assert "averaged" not in str(result)


def test_a_direction_that_stands_out_still_needs_the_items():
    table = steered(3)
    table.loc[:29, "y"] += [30, -30] * 15
    row = only(table, **DRAWS)
    assert (row.verdict, row.p_random) == ("inconclusive", 0.025) and row.p_adjusted > 0.5


@pytest.mark.parametrize(("repeats", "verdict"), [(False, "inconclusive"), (True, "higher")])
def test_unexplained_rows_get_a_question_and_no_verdict(repeats, verdict):
    result = cp.paired_test(steered(0.7), **LONG, repeats=repeats)
    (row,) = result.tests.itertuples()
    assert row.verdict == verdict and row.estimate == pytest.approx(0.7, abs=0.01)
    asks = "--draws" in str(result) and "--repeats" in str(result)
    assert asks == np.isnan(row.p_adjusted) == ("may be draws" in row.reason) == (not repeats)


@pytest.mark.parametrize(
    ("units", "change", "verdict"), [(15, 1, "inconclusive"), (14, 1, "higher"), (30, 0, "higher")]
)
def test_a_few_repeated_units_or_exact_copies_raise_no_question(units, change, verdict):
    table = steered(3, draws=1)
    again = table[30 : 30 + units].assign(y=lambda rows: rows["y"] + change)
    assert only(pd.concat([table, again]), **LONG).verdict == verdict


def test_a_wide_table_gives_what_the_long_one_does():
    table = steered(0.7)
    wide = table[30:].merge(table[:30], on="prompt", suffixes=("", "_steered"))
    options = {"outcome": "y_steered", "minus": "y", "unit": "prompt"}
    own, long = only(wide, **options, draws="direction"), only(table, **DRAWS)
    assert (own.estimate, own.p_random) == pytest.approx((long.estimate, long.p_random))
    assert only(wide, **options).verdict == "inconclusive"


def test_each_draw_and_each_stratum_counts_once():
    table = steered(3).assign(part=lambda rows: rows["prompt"] < 3)
    table.loc[table["part"], "y"] *= 3
    row = only(pd.concat([table, *[table[-30:]] * 9]), **DRAWS, strata="part")
    assert (row.estimate, row.random_high) == pytest.approx((6, 1.9), abs=0.03)


def test_a_family_is_ranked_against_each_draws_largest():
    parts = [
        steered(1.5),
        steered(0, seed=1),
        steered(0, seed=2).assign(y=0),
        steered(0).assign(y=0),
    ]
    parts[1].loc[parts[1]["direction"] == "r7", "y"] += 50
    table = pd.concat(part.assign(layer=layer) for layer, part in enumerate(parts))
    assert only(parts[0], **DRAWS).p_random == 0.025
    assert list(cp.paired_test(table, **DRAWS, by="layer").tests["p_random"][[0, 2]]) == [0.05, 1]


@pytest.mark.parametrize("layout", ["conditions", "one reference", "copied reference"])
def test_arms_that_meet_the_same_draws_share_the_level(layout):
    table = steered(3).assign(vector="a")
    other = table[:30].assign(vector="b", arm="other" if layout == "conditions" else "steer")
    references = [table[30:].assign(vector=name) for name in ("ab" if "copied" in layout else [""])]
    table, by = (
        pd.concat([table[:30], other, *references]),
        () if layout == "conditions" else "vector",
    )
    assert list(cp.paired_test(table, **DRAWS, by=by).tests["p_random"]) == [0.05, 0.05]
    with pytest.raises(cp.InputError, match="At least 39"):
        cp.paired_test(table[table["direction"] != "r1"], **DRAWS, by=by)


@pytest.mark.parametrize(("share", "verdict"), [(1.0001, "equivalent"), (0.9999, "inconclusive")])
def test_equivalence_allows_for_the_error_of_the_draws_mean(share, verdict):
    table = steered(0)
    means = table[30:].groupby("direction")["y"].mean()
    row = only(table, **DRAWS)
    reach = max(-row.band_low, row.band_high) + stats.t.isf(0.025, 38) * stats.sem(means)
    row = only(table, **DRAWS, margin=share * reach)
    assert row.verdict == verdict and ("too uncertain" in row.reason) == (share < 1)
    assert only(steered(3), **DRAWS, margin=share * reach).verdict == "higher"


def test_the_most_shared_draws_set_the_level():
    own, shared = steered(3, seed=1).assign(vector="a"), steered(0)
    table = pd.concat([own, shared.assign(vector="b"), shared.assign(vector="c")])
    tests = cp.paired_test(table.assign(y=table["y"] / 100), **DRAWS, by="vector").tests
    assert list(tests["p_random"]) == [0.05, 1, 1]


def test_draws_that_are_all_the_same_can_be_beaten():
    table = steered(3, draws=19)
    table.loc[30:, "y"] = 0
    assert only(table, **DRAWS).verdict == "higher"


@pytest.mark.parametrize(
    ("table", "change", "message"),
    [
        (steered(3, draws=18), {}, "At least 19"),
        (steered(3)[:-1], {}, "'r39' has an outcome for only 29 of the reference's 30"),
        (steered(3).replace({"r2": ""}), {}, "empty in 30 of the reference's rows"),
        (steered(3), {"repeats": True}, "not both"),
        (steered(3), {"by": "direction"}, "second role"),
        (steered(3), {"draws": "directon"}, "did you mean direction"),
        (steered(3), {"condition": None, "reference": None}, "--condition or --minus"),
    ],
)
def test_draws_that_cannot_be_ranked_are_refused(table, change, message):
    with pytest.raises(cp.InputError, match=message):
        cp.paired_test(table, **DRAWS | change)
