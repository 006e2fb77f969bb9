"""How checks become an assumption's verdict, as docs/methods/assumptions.md says."""

from math import inf, nan

import pytest
from by_hand import UNTESTABLE, Between, Table, around, causes, with_p

from causalprobe.errors import InputError
from causalprobe.inference.estimates import Mean
from causalprobe.inference.reasons import Reason, Untestable
from causalprobe.study.analysis.assumptions import judging
from causalprobe.study.analysis.assumptions.judging import Assumption, Check, judge
from causalprobe.study.analysis.verdicts import Missing
from causalprobe.study.wording.reasons import Checked, Lacks

NO_ITEMS = Mean(nan, problem=Reason(Untestable.NO_ITEMS))


def check(estimate, low=-inf, high=0, **fields):
    return Check("it", lambda e: estimate, low, high, **fields)


def lacking(e):
    raise Missing(Reason(Lacks.GEOMETRY))


def judged(*checks):
    """The overall row, and then each check's."""
    return judge(Assumption("B1", "", "", checks), Table().evidence())


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (1.01, 1.99, "supported"),
        (1, 1.99, "inconclusive"),
        (1.01, 2, "inconclusive"),
        (0, 3, "inconclusive"),
        (0, 1, "inconclusive"),
        (2, 3, "inconclusive"),
        (0, 0.99, "violated"),
        (2.01, 3, "violated"),
    ],
)
def test_a_check_is_supported_inside_what_is_allowed_and_violated_wholly_outside(
    low, high, verdict
):
    overall, row = judged(check(Between(low, high), 1, 2))
    assert overall.verdict == row.verdict == verdict and overall.cells["decides"]
    assert [row.cells[x] for x in ("ci_low", "ci_high", "bound_low", "bound_high")] == [
        low,
        high,
        1,
        2,
    ]


@pytest.mark.parametrize(
    ("estimate", "verdict"), [(UNTESTABLE, "inconclusive"), (NO_ITEMS, "untestable")]
)
def test_a_check_with_no_interval_is_untestable_only_if_it_has_no_items(estimate, verdict):
    assert [row.verdict for row in judged(check(estimate))] == [verdict] * 2


@pytest.mark.parametrize("bounds", [(-inf, 0), (1, inf)])
def test_a_ratio_is_tested_against_a_bound_on_one_side(bounds):
    ratio = Table().evidence().ratio(around(0.5), around(1, noise=1))
    assert judged(check(ratio, *bounds))[0].verdict == "violated"


@pytest.mark.parametrize(
    ("low", "high", "p"), [(-inf, 0, 0.01), (-9, 0, 0.01), (0, inf, 1), (-9, 9, 1)]
)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_checks_p_value_is_two_sided_for_lying_beyond_its_bounds(low, high, p, sign):
    bounds = sorted((sign * low, sign * high))
    assert judged(check(with_p(0.01, sign), *bounds))[1].cells["p_value"] == pytest.approx(p)


HOLDS, FAILS, OPEN = (check(x) for x in (with_p(0.001, -1), with_p(0.001), with_p(0.5)))
LACKING = Check("it", lacking)


@pytest.mark.parametrize(
    ("checks", "verdict", "why"),
    [
        ([HOLDS, HOLDS], "supported", Checked.ALL_INSIDE),
        ([HOLDS, OPEN], "inconclusive", Checked.UNSETTLED),
        ([HOLDS, LACKING], "inconclusive", Checked.UNSETTLED),
        ([check(UNTESTABLE)], "inconclusive", Checked.UNSETTLED),
        ([LACKING, HOLDS, OPEN, FAILS], "violated", Checked.REJECTED),
        ([LACKING], "untestable", Lacks.GEOMETRY),
        ([check(NO_ITEMS), LACKING], "untestable", Untestable.NO_ITEMS),
        ([check({})], "untestable", Lacks.ANY_ARM),
        ([], "untestable", Checked.NO_CHECK),
        ([check({"a": Between(-2, -1), "b": Between(-2, -1)})], "supported", Checked.ALL_INSIDE),
        ([check({"a": Between(-2, -1), "b": Between(1, 2)})], "violated", Checked.REJECTED),
        ([HOLDS, check(with_p(0.001), decides=False)], "supported", Checked.ALL_INSIDE),
        ([check(with_p(0.001, -1), decides=False)], "untestable", Checked.NO_CHECK),
    ],
)
def test_support_needs_every_check_and_a_violation_needs_one(checks, verdict, why):
    overall = judged(*checks)[0]
    assert (overall.verdict, *causes(overall.reasons)) == (verdict, why)


@pytest.mark.parametrize(
    ("p", "other", "verdict"),
    [
        (0.024, HOLDS, "violated"),
        (0.026, HOLDS, "inconclusive"),
        (0.049, LACKING, "violated"),
        (0.049, check(with_p(0.5), decides=False), "violated"),
    ],
)
def test_a_violation_must_survive_holms_correction_over_the_checks_that_decide(p, other, verdict):
    overall, _, own = judged(other, check(with_p(p)))
    assert (overall.verdict, own.verdict) == (verdict, "violated")
    assert overall.cells["p_adjusted"] == own.cells["p_adjusted"]


def test_an_adjusted_p_of_exactly_5_percent_is_no_violation(monkeypatch):
    monkeypatch.setattr(judging, "holm", lambda p: [0.05])
    assert judged(FAILS)[0].verdict == "inconclusive"


def test_an_unsettled_assumption_says_why_a_check_could_not_be_tested():
    [reason] = judged(OPEN, LACKING)[0].reasons
    assert causes(reason.facts["causes"]) == [Lacks.GEOMETRY]


@pytest.mark.parametrize(("name", "low"), [("it", 1), ("it", 2), ("overall", 0)])
def test_a_check_needs_a_range_and_a_name_of_its_own(name, low):
    Check("it", lacking, 0, 1)
    with pytest.raises(InputError):
        Check(name, lacking, low, 1)
