"""The rules of §3.3 on one scale, and the corrections and two scales that follow them."""

import math

import numpy as np
import pytest
from by_hand import ITEMS, UNTESTABLE, Table, around, causes, spanning, t_for

from causalprobe.errors import InputError
from causalprobe.inference.estimates import Mean
from causalprobe.inference.reasons import Untestable, say_all
from causalprobe.study.analysis.comparisons import apply_rule
from causalprobe.study.analysis.evidence import scopes
from causalprobe.study.analysis.rules import GAP, RULES, Margins, Outcome, Rule
from causalprobe.study.wording.reasons import Compared, Lacks

BY_NAME = {rule.name: rule for rule in RULES}
USUAL = Margins()
HALF = np.arange(ITEMS) < ITEMS / 2


def applied(rule, table, margins=USUAL, **fields):
    e = table.evidence(**fields)
    return apply_rule(BY_NAME[rule], [e], margins, by_radius=False)


def verdict(rule, table, margins=USUAL, **fields):
    return applied(rule, table, margins, **fields)[0].verdict


def past(edge, side, p, se=0.01):
    """Item values that are on that side of the edge, with a one-sided p-value of `p`."""
    return around(edge + side * se * t_for(2 * p), se)


@pytest.mark.parametrize(
    ("ratio", "expected", "why"),
    [
        (spanning(1.001, 2), "alpha-higher", Compared.GAP_DIFFERS),
        (spanning(0.999, 2), "inconclusive", Compared.GAP_UNSETTLED),
        (spanning(0.1, 0.999), "alpha-lower", Compared.GAP_DIFFERS),
        (spanning(0.1, 1.001), "inconclusive", Compared.GAP_UNSETTLED),
        (past(0.8, 1, 0.049, se=0.07), "equivalent", Compared.GAP_EQUIVALENT),
        (past(0.8, 1, 0.051, se=0.07), "inconclusive", Compared.GAP_UNSETTLED),
        (past(1.25, -1, 0.049, se=0.08), "equivalent", Compared.GAP_EQUIVALENT),
        (past(1.25, -1, 0.051, se=0.08), "inconclusive", Compared.GAP_UNSETTLED),
        (1.5, "inconclusive", Untestable.NO_VARIANCE),
    ],
)
def test_the_gap_differs_from_the_controls_or_is_within_the_margins(ratio, expected, why):
    [c] = applied("gap", Table().ratio("arm", prob=ratio))
    assert (c.verdict, c.reasons[0].cause) == (expected, why)


def test_a_small_change_keeps_its_direction_and_is_called_small():
    [small], [large] = (applied("gap", Table().ratio("arm", prob=around(x))) for x in (1.1, 1.5))
    assert small.verdict == large.verdict == "alpha-higher"
    assert "small" in say_all(small.reasons) and "small" not in say_all(large.reasons)


@pytest.mark.parametrize(
    ("low", "high", "beyond"),
    [(1.251, 2, True), (1.249, 2, False), (0.1, 0.799, True), (0.1, 0.801, False)],
)
def test_a_change_is_beyond_the_margins_when_its_interval_is(low, high, beyond):
    [c] = applied("gap", Table().ratio("arm", prob=spanning(low, high)))
    assert c.beyond_margins == beyond


def test_only_ratios_that_can_be_tested_count_against_one_beyond_the_margins():
    table = Table().ratio("a", prob=spanning(1.251, 2))
    assert applied("gap", table.ratio("b", prob=np.nan))[0].beyond_margins
    first, second = applied("gap", table.ratio("b", prob=around(1)))
    assert not first.beyond_margins and second.outcome.p_beyond == 1


def test_log_odds_alone_show_no_change_beyond_the_margins():
    table = Table().gap("arm", logit=around(2)).gap("arm", control=True, logit=1.0)
    [c] = applied("gap", table, metric="logit")
    assert c.verdict == "alpha-higher" and not c.beyond_margins


def test_the_users_margins_take_the_place_of_ours():
    table = Table().ratio("arm", prob=spanning(0.6, 1.4))
    assert verdict("gap", table) == "inconclusive"
    assert verdict("gap", table, Margins(ratio=(0.5, 2))) == "equivalent"


@pytest.mark.parametrize(
    "wrong",
    [{"ratio": x} for x in [(0, 2), (1, 2), (0.5, 1), (0.5, math.inf)]]
    + [{"delta": -0.01}, {"number": -0.01}],
)
def test_margins_lie_either_side_of_1_and_are_not_negative(wrong):
    Margins((0.01, 1.01), delta=0, number=0)
    with pytest.raises(InputError):
        Margins(**wrong)


def against(control, delta=2.0):
    table = Table().gap("arm", prob=around(2, noise=1), delta=2.0)
    [c] = applied("gap", table.gap("arm", control=True, prob=control, delta=delta))
    return c.verdict, c.reasons[0].cause


def test_the_controls_gap_must_be_clearly_positive():
    assert against(spanning(0.001, 1)) == ("alpha-higher", Compared.GAP_DIFFERS)
    refused = "inconclusive", Untestable.DENOMINATOR_NOT_POSITIVE
    assert against(spanning(-0.001, 1)) == against(around(-1)) == refused
    assert against(around(-1), delta=9.0) == refused


@pytest.mark.parametrize(
    ("delta", "expected", "why"),
    [
        (2.1, "alpha-higher", Compared.GAP_DIFFERS),
        (1.9, "alpha-higher", Compared.GAP_DIFFERS),
        (2.101, "inconclusive", Lacks.MATCHED_CONTROL),
        (1.899, "inconclusive", Lacks.MATCHED_CONTROL),
        (np.where(HALF, 2, np.nan), "alpha-higher", Compared.GAP_DIFFERS),
        (np.nan, "inconclusive", Lacks.DELTA),
    ],
)
def test_the_controls_mean_delta_must_be_within_5_percent_of_the_arms(delta, expected, why):
    assert against(around(1), delta) == (expected, why)


@pytest.mark.parametrize(
    ("own", "control", "expected"),
    [(0, 0, "alpha-higher"), (1, 1 + 0.95e-4, "alpha-higher"), (1, 1 + 1.05e-4, "inconclusive")],
)
def test_a_control_whose_delta_ties_needs_no_margin(own, control, expected):
    table = Table().gap("arm", prob=around(2), delta=own)
    table.gap("arm", control=True, prob=1.0, delta=control)
    assert verdict("gap", table, Margins(delta=0)) == expected


def test_the_gap_rule_needs_a_control():
    [c] = applied("gap", Table().gap("arm", prob=around(1)))
    assert not c.within_margins and not c.beyond_margins
    assert (c.verdict, *causes(c.reasons)) == ("inconclusive", Lacks.ROWS)


CLEAR = around(0.1)
paper_rules = pytest.mark.parametrize("rule", ["baseline", "match-subject"])
SHOWN = {"baseline": "alpha-higher", "match-subject": "alpha-lower"}


def by_paper_rule(rule, error=CLEAR, delta=0.0, number=0.0, margins=USUAL, metric="prob"):
    """Each condition holds by the amount given, which is negative where it fails. δ₁ is 2."""
    own = {metric: 0.5, "delta": 2.0, "n_subspace": 0.5}
    leads = {metric: -error, "delta": delta, "n_subspace": number}
    sign = 1 if rule == "baseline" else -1
    reference = {name: own[name] + sign * lead for name, lead in leads.items()}
    table = Table().arm("arm", **own)
    table.arm("arm" if rule == "baseline" else rule, control=rule == "baseline", **reference)
    return applied(rule, table, margins, metric=metric)[0]


def failed(c):
    """The first letters of the conditions that were not shown."""
    if c.verdict != "inconclusive":
        assert c.verdict == SHOWN[c.rule.name]
        return ""
    return "".join(name[0] for name in c.reasons[0].facts["conditions"])


@paper_rules
@pytest.mark.parametrize(
    ("leads", "fails"),
    [
        ({}, ""),
        ({"error": past(0, 1, 0.049)}, ""),
        ({"error": past(0, 1, 0.051)}, "M"),
        ({"error": -CLEAR}, "M"),
        ({"delta": past(-0.05 * 2, 1, 0.049)}, ""),
        ({"delta": past(-0.05 * 2, 1, 0.051)}, "δ"),
        ({"number": past(-0.1, 1, 0.049)}, ""),
        ({"number": past(-0.1, 1, 0.051)}, "N"),
        ({"number": past(-0.1, 1, 0.049), "metric": "sd"}, ""),
        ({"delta": -0.09, "number": -0.09}, ""),
        ({"delta": -0.11, "number": -0.11}, "δN"),
        ({"delta": np.nan}, "δ"),
        ({"delta": np.where(np.arange(ITEMS) == 0, 1, np.nan)}, "δ"),
    ],
)
def test_the_papers_rules_need_every_condition_and_name_those_that_fail(rule, leads, fails):
    assert failed(by_paper_rule(rule, **leads)) == fails


@paper_rules
@pytest.mark.parametrize(("by", "fails"), [(0, ""), (0.95e-4, ""), (1.05e-4, "δN")])
def test_a_tie_in_every_item_needs_no_test_and_no_margin(rule, by, fails):
    lead, none = np.where(HALF, -by, 0), Margins(delta=0, number=0)
    error = np.where(np.arange(ITEMS) == 0, np.nan, CLEAR)  # which leaves an item out
    assert failed(by_paper_rule(rule, error, 2 * lead, lead, none)) == fails


@paper_rules
def test_a_condition_that_fails_by_exactly_its_margin_is_not_shown(rule):
    assert failed(by_paper_rule(rule, number=-0.25, margins=Margins(number=0.25))) == "N"


@paper_rules
def test_an_intersection_union_test_has_the_largest_p_value(rule):
    c = by_paper_rule(rule, past(0, 1, 0.01), past(-0.1, 1, 0.03), past(-0.1, 1, 0.02))
    assert c.outcome.p_value == pytest.approx(0.03)
    assert math.isnan(by_paper_rule(rule, error=0.25).outcome.p_value)


@pytest.mark.parametrize(
    ("rule", "conditions"),
    [
        ("baseline", "M₀ < M₁, δ₀ ≥ δ₁, N₀ ≥ N₁ (A7)"),
        ("match-subject", "M₀ > M₁, δ₀ ≤ δ₁, N₀ ≤ N₁"),
    ],
)
def test_a_verdict_names_the_conditions_that_hold(rule, conditions):
    assert say_all(by_paper_rule(rule).reasons[:1]) == conditions


@pytest.mark.parametrize(
    ("p", "said"),
    [(0.049, "not shown after correction for multiplicity: δ"), (0.05, "not shown: δ")],
)
def test_a_condition_that_fails_only_after_correction_is_told_apart(p, said):
    outcome = Outcome(CLEAR, CLEAR, Mean(0.1), p, {"M": 0.01, "δ": p}, p_adjusted=2 * p)
    change, reason = BY_NAME["baseline"].decide(outcome, USUAL)
    assert (change, say_all([reason])) == ("inconclusive", said)


def test_without_decoded_numbers_the_condition_on_them_is_assumed_and_said_to_be():
    [c] = applied("baseline", Table().arm("arm", prob=CLEAR).arm("arm", control=True, prob=0.0))
    assert c.verdict == "alpha-higher" and Compared.NUMBER_ASSUMED in causes(c.reasons)


def without_controls(delta):
    """The arm's error is above that of `baseline` at δ = 0 and 2 alone."""
    table = Table().arm("arm", prob=around(0.5), delta=delta, n_subspace=1.0)
    for radius, error in ((0.0, 0.2), (1.0, 0.7), (2.0, 0.1), (3.0, 0.9)):
        table.arm("baseline", radius, prob=error, delta=radius, n_subspace=0.93)
    return applied("baseline", table)[0]


@pytest.mark.parametrize(
    ("delta", "expected"),
    [
        (0.0, "alpha-higher"),
        (1.0, "inconclusive"),
        (1.01, "alpha-higher"),
        (2 * (1 + 0.95e-4), "alpha-higher"),
        (2 * (1 + 1.05e-4), "inconclusive"),
    ],
)
def test_without_controls_the_reference_is_the_nearest_baseline_that_goes_as_far(delta, expected):
    c = without_controls(delta)
    assert c.verdict == expected and Compared.NEAREST_BASELINE in causes(c.reasons)
    assert Compared.BEYOND_BASELINE not in causes(c.reasons)


def test_items_that_no_baseline_reaches_are_left_out_and_counted():
    c = without_controls(np.where(np.arange(ITEMS) < 4, 3.5, 2))
    assert (c.verdict, c.outcome.difference.n) == ("alpha-higher", ITEMS - 4)
    assert "4 item means that no baseline radius reaches" in say_all(c.reasons)


def test_the_baseline_rule_needs_a_control_or_a_baseline():
    [c] = applied("baseline", Table().arm("arm", prob=CLEAR))
    assert (c.verdict, *causes(c.reasons)) == ("inconclusive", Lacks.REFERENCE)


@pytest.mark.parametrize(
    ("error", "why"),
    [(CLEAR, Compared.ERROR_CHANGED), (spanning(-0.01, 1), Compared.ERROR_UNCHANGED)],
)
def test_the_naive_rule_never_gives_a_verdict(error, why):
    [c] = applied("naive", Table().arm("identity", prob=0.0).arm("arm", prob=error))
    assert (c.verdict, *causes(c.reasons)) == ("inconclusive", why)


@pytest.mark.parametrize(("error", "went"), [(CLEAR, "M rose"), (-CLEAR, "M fell")])
def test_the_naive_rule_says_which_way_the_error_went(error, went):
    [c] = applied("naive", Table().arm("identity", prob=0.0).arm("arm", prob=error))
    assert say_all(c.reasons).startswith(went)


def test_no_rule_tests_its_own_reference():
    table = Table()
    for name in ("identity", "baseline", "match-subject", "arm"):
        table.arm(name, prob=CLEAR)
    assert {rule.name: rule.arms(table.evidence()) for rule in RULES} == {
        "gap": ["arm", "match-subject"],
        "baseline": ["arm"],
        "match-subject": ["arm"],
        "naive": ["arm", "match-subject", "baseline"],
    }


def of_p_values(p_value, difference=None, **others):
    """The gap rule's verdict on a rise with these p-values."""

    def test(*_):
        return Outcome(CLEAR, CLEAR, difference or Mean(0.1), p_value, **others)

    e = Table().arm("arm", prob=CLEAR).evidence()
    return apply_rule(Rule("gap", GAP.arms, test, GAP.decide), [e], USUAL)[0]


@pytest.mark.parametrize(("p", "passes"), [(0.0499, True), (0.05, False), (math.nan, False)])
def test_every_test_needs_p_below_5_percent(p, passes):
    assert (of_p_values(p).verdict == "alpha-higher") == passes
    assert (of_p_values(1, p_equivalent=p).verdict == "equivalent") == passes
    assert of_p_values(0, p_beyond=p).beyond_margins == passes


def test_a_difference_that_cannot_be_tested_has_no_verdict():
    assert of_p_values(math.nan, UNTESTABLE, p_equivalent=0).verdict == "inconclusive"


def test_primary_tests_are_the_targeted_arms_pooled_over_radii_and_datasets():
    table = Table(["one", "two"]).arm("identity", prob=0.0).arm("baseline", prob=CLEAR)
    evidence = scopes(table.arm("arm", 1, prob=CLEAR).arm("arm", 2, prob=CLEAR).means(), "prob")
    family = apply_rule(BY_NAME["naive"], list(evidence.values()), USUAL)
    assert len(family) == 3 * (3 + 2)
    assert [c.key for c in family if c.primary] == [("all", "arm", None, "naive")]


@pytest.mark.parametrize(("p", "passes"), [(0.024, True), (0.026, False)])
def test_verdicts_use_holms_correction_among_the_primary_tests(p, passes):
    def first_of_two(ratio):
        return applied("gap", Table().ratio("a", prob=ratio).ratio("b", prob=ratio))[0]

    assert (first_of_two(past(1, 1, p / 2, se=0.5)).verdict == "alpha-higher") == passes
    assert (first_of_two(past(0.8, 1, p, se=0.06)).verdict == "equivalent") == passes
    assert first_of_two(past(1.25, 1, p / 2)).beyond_margins == passes


def test_each_radius_is_tested_on_its_own_rows():
    e = Table().ratio("arm", 1, prob=around(0.5)).ratio("arm", 2, prob=around(1.5)).evidence()
    verdicts = {c.key[2]: c.verdict for c in apply_rule(GAP, [e], USUAL)}
    assert verdicts == {None: "equivalent", 1: "alpha-lower", 2: "alpha-higher"}


HIGHER, LOWER, SAME = around(1.5), around(0.5), spanning(0.9, 1.1)
A_LITTLE_HIGHER, A_LITTLE_LOWER, VAGUE = around(1.1), around(0.9), spanning(0, 2)


@pytest.mark.parametrize(
    ("prob", "logit", "expected", "depends"),
    [
        (HIGHER, HIGHER, "alpha-higher", False),
        (LOWER, A_LITTLE_LOWER, "alpha-lower", False),
        (SAME, SAME, "equivalent", False),
        (VAGUE, VAGUE, "inconclusive", False),
        (HIGHER, LOWER, "inconclusive", True),
        (HIGHER, VAGUE, "inconclusive", True),
        (VAGUE, HIGHER, "inconclusive", True),
        (HIGHER, SAME, "inconclusive", True),
        (SAME, HIGHER, "inconclusive", True),
        (SAME, VAGUE, "inconclusive", True),
        (A_LITTLE_HIGHER, SAME, "equivalent", True),
        (A_LITTLE_HIGHER, A_LITTLE_LOWER, "equivalent", True),
    ],
)
def test_a_direction_needs_both_scales_and_so_does_equivalence(prob, logit, expected, depends):
    [c] = applied("gap", Table(two_scales=True).ratio("arm", prob=prob, logit=logit))
    assert c.verdict == expected
    assert (Compared.DEPENDS_ON_SCALE in causes(c.reasons)) == depends
    assert Compared.ONE_SCALE not in causes(c.reasons)


def test_a_row_that_is_inconclusive_on_its_own_scale_keeps_its_own_reason():
    [c] = applied("gap", Table(two_scales=True).ratio("arm", prob=VAGUE, logit=HIGHER))
    assert causes(c.reasons) == [Compared.GAP_UNSETTLED, Compared.DEPENDS_ON_SCALE]
    [c] = applied("gap", Table(two_scales=True).ratio("arm", prob=HIGHER, logit=VAGUE))
    assert causes(c.reasons) == [Compared.DEPENDS_ON_SCALE]


@pytest.mark.parametrize("metric", ["prob", "logit"])
@pytest.mark.parametrize(
    ("prob", "logit", "beyond"),
    [(HIGHER, A_LITTLE_HIGHER, True), (A_LITTLE_HIGHER, HIGHER, False), (HIGHER, VAGUE, False)],
)
def test_beyond_the_margins_needs_a_direction_and_is_judged_in_probability(
    metric, prob, logit, beyond
):
    table = Table(two_scales=True).ratio("arm", prob=prob, logit=logit)
    assert applied("gap", table, metric=metric)[0].beyond_margins == beyond


@pytest.mark.parametrize(
    ("ratio", "reasons"),
    [
        (HIGHER, [Compared.GAP_DIFFERS, Compared.ONE_SCALE]),
        (SAME, [Compared.GAP_EQUIVALENT, Compared.ONE_SCALE]),
        (VAGUE, [Compared.GAP_UNSETTLED]),
    ],
)
def test_a_verdict_from_one_scale_says_so(ratio, reasons):
    assert causes(applied("gap", Table().ratio("arm", prob=ratio))[0].reasons) == reasons
