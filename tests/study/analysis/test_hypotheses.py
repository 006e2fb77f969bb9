"""The verdict on each slope of §3.5."""

import numpy as np
import pytest
from by_hand import UNTESTABLE, Between, Table, around, causes, with_p

from causalprobe.inference.reasons import Reason
from causalprobe.study.analysis import hypotheses
from causalprobe.study.analysis.evidence import scopes
from causalprobe.study.analysis.rows import table as as_table
from causalprobe.study.analysis.verdicts import Missing
from causalprobe.study.wording.reasons import Compared, Lacks

RISES, FALLS, FLAT = with_p(1e-6), with_p(1e-6, -1), with_p(0.5)


@pytest.fixture
def judged(monkeypatch):
    """The table where the distances named have these slopes, by scale, and the rest have none."""

    def table(distances=("dist_dp_s",), datasets=("one",), **by_scale):
        def slope(e, distance, outcome):
            if distance not in distances or (e.dataset == "all" and len(datasets) == 1):
                raise Missing(Reason(Lacks.GEOMETRY))
            return by_scale[e.outcome]

        monkeypatch.setattr(hypotheses, "slope", slope)
        means = Table(datasets, two_scales="logit" in by_scale).arm("arm", prob=0.0).means()
        evidence = scopes(means, "prob")
        slopes = hypotheses.judge_slopes(list(evidence.values()), "gap")
        rows = as_table(slopes, hypotheses.COLUMNS).assign(reason=[row.reasons for row in slopes])
        return rows.set_index(["dataset", "distance"]).sort_index()

    return table


@pytest.mark.parametrize("sign", [1, -1])
def test_each_distance_has_the_sign_that_its_hypothesis_predicts(judged, sign):
    rows = judged(hypotheses.DISTANCES, prob=with_p(1e-6, sign)).loc["one"]
    positive = rows.index.isin(["dist_dp_pd", "angle_pd"])
    expected = np.where(positive == (sign > 0), "as-predicted", "opposite")
    assert len(rows) == 9 and list(rows["verdict"]) == list(expected)


@pytest.mark.parametrize(
    ("slope", "verdict", "reasons"),
    [
        (with_p(0.049, -1), "as-predicted", [Compared.SLOPE, Compared.ONE_SCALE]),
        (Between(0.001, 0.002), "opposite", [Compared.SLOPE, Compared.ONE_SCALE]),
        (Between(-0.002, -0.001), "as-predicted", [Compared.SLOPE, Compared.ONE_SCALE]),
        (with_p(0.051, -1), "inconclusive", [Compared.SLOPE]),
        (UNTESTABLE, "inconclusive", [UNTESTABLE.problem.cause]),
    ],
)
def test_a_slope_has_a_verdict_only_when_significant(judged, slope, verdict, reasons):
    rows = judged(prob=slope).loc["one"]
    assert (rows["verdict"]["dist_dp_s"], causes(rows["reason"]["dist_dp_s"])) == (verdict, reasons)
    assert causes(rows["reason"]["dist_dp_v"]) == [Lacks.GEOMETRY]


def test_an_adjusted_p_of_exactly_5_percent_is_not_significant(judged, monkeypatch):
    monkeypatch.setattr(hypotheses, "adjust", lambda p, primary: [0.05] * len(p))
    row = judged(prob=Between(1, 2)).loc["one", "dist_dp_s"]
    assert (row["ci_low"], row["ci_high"], row["verdict"]) == (1, 2, "inconclusive")


def test_pooled_slopes_get_holms_correction_and_each_datasets_benjamini_hochbergs(judged):
    rows = judged(("dist_dp_s", "dist_dp_v"), ("one", "two"), prob=with_p(0.03, -1))
    assert rows["verdict"]["all", "dist_dp_s"] == "inconclusive"
    assert rows["verdict"]["one", "dist_dp_s"] == "as-predicted"


@pytest.mark.parametrize(
    ("prob", "logit", "verdict", "why"),
    [
        (FALLS, FALLS, "as-predicted", Compared.SLOPE),
        (RISES, RISES, "opposite", Compared.SLOPE),
        (FALLS, RISES, "inconclusive", Compared.DEPENDS_ON_SCALE),
        (FALLS, FLAT, "inconclusive", Compared.DEPENDS_ON_SCALE),
        (FLAT, FALLS, "inconclusive", Compared.DEPENDS_ON_SCALE),
    ],
)
def test_a_slopes_sign_needs_both_scales(judged, prob, logit, verdict, why):
    row = judged(prob=prob, logit=logit).loc["one", "dist_dp_s"]
    assert (row["verdict"], *causes(row["reason"])) == (verdict, why)


@pytest.mark.parametrize(("outcome", "expected"), [("gap", -0.02), ("M", 0.03)])
def test_a_slope_is_within_items_and_adjusted_for_delta_and_its_square(outcome, expected):
    table = Table()
    for delta, distance in enumerate([1, 7, 2, 9, 4], 1):
        swapped = around(0.3, 0.01, noise=1) + 0.05 * distance
        gap = around(-0.02) * distance + 0.01 * delta + 0.003 * delta**2
        columns = {"delta": delta, "dist_dp_s": distance}
        table.arm("arm", delta, prob=swapped + gap, **columns)
        table.arm("arm", delta, swapped=True, prob=swapped, **columns)
    assert hypotheses.slope(table.evidence(), "dist_dp_s", outcome).value == pytest.approx(expected)


def test_one_move_has_no_slope_and_the_reason_asks_for_more_arms():
    table = Table().gap("arm", prob=around(1), delta=2.0, dist_dp_s=around(3))
    with pytest.raises(Missing) as missing:
        hypotheses.slope(table.evidence(), "dist_dp_s", "gap")
    assert missing.value.args[0].cause is Lacks.POSITIONS
