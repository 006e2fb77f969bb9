"""One run against another: a direction needs both scales, after correction."""

import numpy as np
import pytest
from by_hand import ITEMS, NOISE, Table, around, causes, spanning, t_for

from causalprobe.inference.reasons import Untestable
from causalprobe.study.analysis import differences
from causalprobe.study.analysis.rows import table as as_table
from causalprobe.study.wording.reasons import Compared, Lacks

RISE, FALL, VAGUE = around(0.5), around(-0.5), spanning(-1, 1)


def run(datasets=("one",), radius=1.0, **changes):
    """Its one arm has an α ratio of 2, and more by `changes` on each scale."""
    ratios = {scale: around(2, noise=1) + x for scale, x in ({"prob": 0} | changes).items()}
    return Table(datasets, two_scales="logit" in changes).ratio("arm", radius, **ratios)


def difference_table(ours, theirs):
    rows = differences.between(ours, theirs)
    return as_table(rows, differences.COLUMNS).assign(reason=[row.reasons for row in rows])


def ratios(ours, theirs, **fields):
    rows = difference_table(ours.means(**fields), theirs.means())
    return rows[rows["parameter"] == "alpha_ratio"].set_index("dataset")


def judged(ours, theirs, **fields):
    row = ratios(ours, theirs, **fields).iloc[0]
    return row["verdict"], *causes(row["reason"])


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (0.001, 1, ("higher", Compared.DIFFERENCE, Compared.ONE_SCALE)),
        (-0.001, 1, ("inconclusive", Compared.DIFFERENCE)),
        (-1, 0.001, ("inconclusive", Compared.DIFFERENCE)),
        (-1, -0.001, ("lower", Compared.DIFFERENCE, Compared.ONE_SCALE)),
    ],
)
def test_a_difference_has_a_direction_when_its_interval_excludes_0(low, high, expected):
    ours, theirs = run(prob=spanning(low, high)), run()
    assert judged(ours, theirs) == expected
    assert ratios(ours, theirs).loc["one", ["ci_low", "ci_high"]].tolist() == pytest.approx(
        [low, high]
    )


@pytest.mark.parametrize(
    ("prob", "logit", "expected"),
    [
        (RISE, RISE, ("higher", Compared.DIFFERENCE)),
        (FALL, FALL, ("lower", Compared.DIFFERENCE)),
        (RISE, FALL, ("inconclusive", Compared.DEPENDS_ON_SCALE)),
        (RISE, VAGUE, ("inconclusive", Compared.DEPENDS_ON_SCALE)),
        (VAGUE, RISE, ("inconclusive", Compared.DEPENDS_ON_SCALE)),
    ],
)
def test_a_direction_needs_both_scales(prob, logit, expected):
    assert judged(run(prob=prob, logit=logit), run(logit=0)) == expected


def test_a_scale_that_cannot_be_tested_still_says_why():
    ours, theirs = run(logit=RISE), run(logit=0)
    assert judged(ours, theirs) == (
        "inconclusive",
        Untestable.NO_VARIANCE,
        Compared.DEPENDS_ON_SCALE,
    )


def test_log_odds_count_only_where_both_runs_have_them():
    ours, theirs = run(prob=RISE, logit=FALL), run()
    assert judged(ours, theirs) == ("higher", Compared.DIFFERENCE, Compared.ONE_SCALE)
    assert judged(theirs, ours) == ("lower", Compared.DIFFERENCE, Compared.ONE_SCALE)


@pytest.mark.parametrize(("p", "verdict"), [(0.024, "higher"), (0.026, "inconclusive")])
def test_the_primary_differences_get_holms_correction(p, verdict):
    change = around(0.1 * t_for(p), 0.1)
    ours = run(prob=change).ratio("second", prob=around(2, noise=1) + change)
    theirs = run().ratio("second", prob=around(2, noise=1))
    ours.ratio("only ours", prob=RISE)
    rows = ratios(ours, theirs.ratio("only theirs", prob=RISE))
    assert rows["verdict"].tolist() == [verdict] * 2
    assert rows["p_adjusted"].tolist() == pytest.approx([2 * p] * 2)


def test_an_adjusted_p_of_exactly_5_percent_is_not_significant(monkeypatch):
    monkeypatch.setattr(differences, "adjust", lambda p, primary: [0.05] * len(p))
    assert judged(run(prob=RISE), run())[0] == "inconclusive"


@pytest.mark.parametrize(("share", "verdict"), [(0.95e-7, "inconclusive"), (1.05e-7, "higher")])
def test_a_difference_that_varies_by_rounding_alone_is_not_tested(share, verdict):
    shared = 0.5 * np.resize([1, -1, 0, 0], ITEMS)
    ours = Table().ratio("arm", prob=3 + shared + 0.5 * share * NOISE[2])
    assert judged(ours, Table().ratio("arm", prob=2 + shared))[0] == verdict


def test_the_pool_is_primary_and_each_shared_dataset_follows():
    rows = ratios(run(("a", "b", "c"), prob=RISE), run(("a", "b")))
    assert list(rows["primary"].items()) == [("all", True), ("a", False), ("b", False)]
    assert ratios(run(["ours"], prob=RISE), run(["theirs"]))["primary"].to_dict() == {"ours": True}


@pytest.mark.parametrize(
    ("theirs", "fields", "why"),
    [
        (run(radius=2.0), {}, Compared.NO_SHARED_RADIUS),
        (run().gap("identity", prob=around(-0.1)), {}, Compared.NEGATIVE_PULL),
        (run(), {"mixed": ("layer",)}, Compared.UNCHECKED_MIXTURE),
        (run().gap("arm", control=True, prob=0.25, delta=2.0), {}, Lacks.MATCHED_CONTROL),
        (run(prob=RISE), {}, Untestable.NO_VARIANCE),
    ],
)
def test_runs_that_cannot_be_compared_get_no_direction(theirs, fields, why):
    assert judged(run(prob=RISE), theirs, **fields) == ("inconclusive", why)


def test_the_other_run_must_not_be_an_average_over_layers_either():
    rows = difference_table(run(prob=RISE).means(), run().means(mixed=("layer",)))
    assert causes(rows["reason"].iloc[-1]) == [Compared.UNCHECKED_MIXTURE]


def test_the_difference_in_log_odds_is_given_too():
    row = ratios(run(prob=RISE, logit=FALL), run(logit=0)).iloc[0]
    assert row["logit_estimate"] == pytest.approx(-0.5) and row["logit_p_adjusted"] < 0.001


def test_a_ratio_is_compared_at_the_radii_that_both_runs_have():
    ours = run(prob=FALL).ratio("arm", 2, prob=around(9))
    assert judged(ours, run().ratio("arm", 3, prob=around(0.1)))[0] == "lower"


def with_shares(alpha, gamma):
    table = Table().arm("identity", prob=alpha).arm("identity", swapped=True, prob=gamma * alpha)
    table.arm("swap-subspace", prob=(1 - gamma) * alpha)
    return table.arm("swap-subspace", swapped=True, prob=0.0).means()


@pytest.mark.parametrize(
    ("alpha", "expected"),
    [(around(0.2, noise=2), ["higher", "lower"]), (0.2, ["inconclusive", "lower"])],
)
def test_alpha_and_gamma_each_get_their_own_direction_if_each_run_can_test_them(alpha, expected):
    ours = with_shares(around(0.4), around(0.1, noise=1))
    table = difference_table(ours, with_shares(alpha, around(0.5, noise=3)))
    assert table["verdict"].tolist() == expected
    assert table["estimate"][1] == pytest.approx(-0.4)
    covered = f"item ({ITEMS})"
    assert table["covers"].tolist() == [covered * (expected[0] == "higher"), covered]


def test_gamma_is_not_compared_where_alpha_is_not_clearly_positive():
    ours = with_shares(spanning(-0.01, 0.4), around(0.1, noise=1))
    gamma = difference_table(ours, with_shares(around(0.4), around(0.5, noise=3))).iloc[1]
    assert causes(gamma["reason"]) == [Untestable.DENOMINATOR_NOT_POSITIVE]
