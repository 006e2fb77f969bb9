"""What the paper's assumptions allow, and when a check applies, as docs/methods/assumptions.md says."""

from math import inf, nan

import pytest
from by_hand import UNTESTABLE, Between, Table, around, causes, spanning

from causalprobe.inference.estimates import Mean
from causalprobe.inference.reasons import Reason, Untestable
from causalprobe.study.analysis import contrasts
from causalprobe.study.analysis.assumptions import damage
from causalprobe.study.analysis.assumptions.judging import Assumption, judge
from causalprobe.study.analysis.assumptions.paper import A6, ASSUMPTIONS
from causalprobe.study.analysis.assumptions.unexplained import unexplained
from causalprobe.study.analysis.evidence import Evidence
from causalprobe.study.wording.reasons import Checked, Lacks

NO_ITEMS = Mean(nan, problem=Reason(Untestable.NO_ITEMS))


def of_a6(name, e):
    """The rows of one of A6's checks."""
    return judge(Assumption("A6", "", "", [c for c in A6.checks if c.name == name]), e)[1:]


def test_the_papers_assumptions_allow_what_the_docs_say():
    allowed = {a.name: [(c.low, c.high) for c in a.checks if c.decides] for a in ASSUMPTIONS}
    assert allowed == {
        "A1": [(0.6, inf), (0.1, inf)],
        "A2": [(-inf, 0.1), (0.9, inf), (-inf, 0.1)],
        "A3'": [(0, inf), (0, inf)],
        "A3": [(0, 1), (0, inf), (0, inf)],
        "A4": [(-0.1, 0.1), (-0.1, 1.1)],
        "A5": [(0, inf), (-0.2, inf), (-0.1, inf), (-0.1, inf)],
        "A6'": [(-0.2, 0.2)],
        "A6": [(-inf, 0.02), (-inf, 0.2), (0.98, inf), (-0.1, 0.1), (0.9, 1.1)],
        "A7": [(-0.1, inf)],
    }


def damaged(farthest, share, nearer=2.0):
    """The error at δ = 3, and the share of it that is reached at δ = `nearer`."""
    table = Table().arm("identity", swapped=True, prob=0.0, delta=0.0)
    for delta, error in ((1.0, around(0.01)), (nearer, share * farthest), (3.0, farthest)):
        table.arm("baseline", delta, prob=error, delta=delta)
        table.arm("baseline", delta, swapped=True, prob=error, delta=delta)
    return table.evidence()


@pytest.mark.parametrize(
    ("low", "high", "nearer", "levelled_off"),
    [
        (0.801, 1.199, 2.0, True),
        (0.799, 1.199, 2.0, False),
        (0.801, 1.201, 2.0, False),
        (0.801, 1.199, 2.01, False),
    ],
)
def test_the_error_has_levelled_off_if_a_much_shorter_radius_does_the_same_damage(
    low, high, nearer, levelled_off
):
    assert contrasts.levelled_off(damaged(0.5, spanning(low, high), nearer)) == levelled_off


@pytest.mark.parametrize("ends", [(0.8, 1), (1, 1.2)])
def test_a_share_of_the_damage_that_ends_on_the_margin_has_not_levelled_off(ends, monkeypatch):
    monkeypatch.setattr(contrasts, "Delta", lambda *_: Between(*ends))
    assert not contrasts.levelled_off(damaged(0.5, 1))


@pytest.mark.parametrize("radii", [[3.0], [1.0, 3.0]])
def test_one_radius_or_no_swapped_rows_show_no_levelling_off(radii):
    table = Table()
    for radius in radii:
        table.arm("baseline", radius, prob=0.5, delta=radius)
    assert not contrasts.levelled_off(table.evidence())


@pytest.mark.parametrize(
    ("ceiling", "levelled_off", "verdict", "why"),
    [
        (Between(0.981, 1), False, "supported", Checked.INTERVAL),
        (Between(0.98, 1), False, "inconclusive", Lacks.CEILING),
        (Between(0.4, 0.6), False, "inconclusive", Lacks.CEILING),
        (Between(0.4, 0.6), True, "violated", Checked.INTERVAL),
        (NO_ITEMS, False, "untestable", Untestable.NO_ITEMS),
    ],
)
def test_a_ceiling_is_too_low_only_once_the_error_has_levelled_off(
    ceiling, levelled_off, verdict, why, monkeypatch
):
    monkeypatch.setattr(contrasts, "ceiling", lambda e: ceiling)
    monkeypatch.setattr(contrasts, "levelled_off", lambda e: levelled_off)
    [row] = of_a6("c = 1", Table().evidence())
    assert (row.verdict, *causes(row.reasons)) == (verdict, why)


def shrinking(pull):
    """Δ is a quarter, a half and 1 at three radii, and the gap shrinks by as much."""
    table = Table().gap("identity", prob=pull, delta=0.0)
    for delta, error, gap in ((1, 0.125, 0.75 * pull), (2, 0.25, 0.5 * pull), (3, 0.5, 0.0)):
        table.arm("baseline", delta, swapped=True, prob=error, delta=delta)
        table.arm("baseline", delta, prob=error + gap + around(0, 1e-6, noise=1), delta=delta)
    return of_a6("the gap shrinks as 1 − Δ", table.evidence())


@pytest.mark.parametrize(
    ("pull", "levelled_off", "expected"),
    [
        (spanning(0.001, 0.5), True, [("supported", Checked.INTERVAL)] * 3),
        (spanning(-0.001, 0.5), True, [("inconclusive", Untestable.DENOMINATOR_NOT_POSITIVE)]),
        (spanning(0.001, 0.5), False, [("inconclusive", Lacks.DAMAGE_SCALE)]),
    ],
)
def test_the_gaps_shrinking_is_checked_given_a_clear_gap_and_a_ceiling(
    pull, levelled_off, expected, monkeypatch
):
    monkeypatch.setattr(contrasts, "levelled_off", lambda e: levelled_off)
    assert [(row.verdict, *causes(row.reasons)) for row in shrinking(pull)] == expected


def test_a_gap_whose_interval_ends_on_0_is_not_clear(monkeypatch):
    monkeypatch.setattr(contrasts, "levelled_off", lambda e: True)
    monkeypatch.setattr(Evidence, "mean", lambda e, y: Between(0, 1))
    assert [row.verdict for row in shrinking(0.5)] == ["inconclusive"]


@pytest.mark.parametrize(
    ("deltas", "radii"), [([], [0.5]), ([0.1, 1.0], [0.5, 1]), ([0.1, 1.01], [0.5, 1, 2])]
)
def test_damage_is_checked_up_to_the_first_radius_that_goes_as_far_as_any_arm(deltas, radii):
    table = Table().gap("identity", prob=0.5).gap("swap-subspace", prob=0.5)
    for name, own in (("arm", deltas), ("baseline", [0.5, 1, 2, 3])):
        for delta in own:
            table.gap(name, delta, prob=0.5, delta=delta)
    assert list(damage.near(table.evidence())) == [f"radius {radius}" for radius in radii]


def beyond_its_control(share, gamma=0.0, gap=0.0, number=0.0, floor=0.0):
    """A6′'s estimate where α is 0.5. An arm's swapped error is `share` of α above its control's.

    Its gap and its N are above the control's by `gap` and `number`.
    """
    table = Table().arm("identity", prob=floor + 0.5, n_subspace=1.0)
    table.arm("identity", swapped=True, prob=floor + 0.5 * gamma)
    table.arm("swap-subspace", prob=floor + 0.5 * (1 - gamma))
    table.arm("swap-subspace", swapped=True, prob=floor)
    for control, error, own_gap, N in (
        (True, 0.125, 0.25, 0.5),
        (False, 0.125 + 0.5 * share, 0.25 + gap, 0.5 + number),
    ):
        table.arm("arm", control=control, swapped=True, prob=error)
        table.arm("arm", control=control, prob=error + own_gap, n_subspace=N)
    return unexplained(table.evidence(), "arm")


@pytest.mark.parametrize(
    ("gamma", "why"),
    [
        (Between(0, 0.899), None),
        (Between(0, 0.9), Lacks.GAMMA_BELOW_1),
        (UNTESTABLE, UNTESTABLE.problem.cause),
    ],
)
def test_nothing_else_is_looked_for_unless_gamma_is_clearly_below_1(gamma, why, monkeypatch):
    monkeypatch.setattr(contrasts, "gamma", lambda e: gamma)
    problem = beyond_its_control(around(0)).problem
    assert (problem and problem.cause) == why


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("low", "wider"), [(0.199, 0), (0.201, 0.25)])
def test_where_the_linear_account_fails_a_change_of_the_gap_may_explain_as_much(
    sign, low, wider, monkeypatch
):
    monkeypatch.setattr(contrasts, "gamma", lambda e: Between(-0.1, 0.1))
    estimate = beyond_its_control(sign * spanning(low, 0.5), gap=0.125)
    assert sorted(sign * end for end in estimate.interval()) == pytest.approx(
        [low - wider, 0.5 + wider]
    )


@pytest.mark.parametrize(("number", "ends"), [(0.25, (0.3, 0.6)), (-0.25, (0.5, 0.8))])
def test_and_a_change_of_number_up_to_what_swapping_the_subspace_does(number, ends, monkeypatch):
    monkeypatch.setattr(contrasts, "gamma", lambda e: Between(0.1, 0.3))
    estimate = beyond_its_control(spanning(0.5, 0.6), gamma=0.2, number=number, floor=0.1)
    assert estimate.interval() == pytest.approx(ends)


@pytest.mark.parametrize("ends", [(0.2, 0.5), (-0.5, -0.2)])
def test_a_linear_account_that_ends_on_the_margin_has_not_failed(ends, monkeypatch):
    linear = Between(*ends)
    monkeypatch.setattr(contrasts, "gamma", lambda e: Between(-0.1, 0.1))
    monkeypatch.setattr(Evidence, "ratio", lambda *_: linear)
    assert beyond_its_control(0.0) is linear


def test_within_the_margin_the_linear_account_explains_its_share_of_a_change(monkeypatch):
    monkeypatch.setattr(contrasts, "gamma", lambda e: Between(0.1, 0.3))
    number_gap = (0.25 + 0.125) * (0.5 + 0.25) - 0.25 * 0.5
    explained = 0.2 * number_gap / (1 - 0.2) / 0.5
    estimate = beyond_its_control(around(explained), gamma=0.2, gap=0.125, number=0.25)
    assert estimate.value == pytest.approx(0, abs=1e-9)
