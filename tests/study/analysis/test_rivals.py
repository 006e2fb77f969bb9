"""`match-subject` against its rivals: their table, and the two answers that rest on them."""

import numpy as np
import pytest
from by_hand import ITEMS, Between, Table, around, causes, spanning, t_for

from causalprobe.inference.claims import Shown
from causalprobe.inference.reasons import Untestable, say_all
from causalprobe.study.analysis import answers, contrasts
from causalprobe.study.analysis.comparisons import apply_rule
from causalprobe.study.analysis.findings import find
from causalprobe.study.analysis.rules import RIVAL, Margins
from causalprobe.study.analysis.verdicts import Missing
from causalprobe.study.arms import RIVALS
from causalprobe.study.wording.answers import Answer
from causalprobe.study.wording.reasons import Lacks

HIGHER, LOWER, SAME, VAGUE = around(1.5), around(0.5), spanning(0.9, 1.1), spanning(0, 2)
USUAL = Margins()


def over(prob, logit=None, rival="match-other", datasets=("one",), **lengths):
    """A table in which `match-subject`'s gap is so many times the rival's. Its lengths are 2."""
    table = Table(datasets, two_scales=logit is not None)
    on_logit = {} if logit is None else {"logit": 0.25 * logit}
    own = dict.fromkeys(lengths, 2.0)
    table.gap("match-subject", prob=0.25 * prob, **on_logit, **own)
    return table.gap(rival, prob=0.25, **lengths)


def compared(table, margins=USUAL):
    e = table.evidence()
    return apply_rule(RIVAL, [e], margins, by_radius=False)


@pytest.mark.parametrize(
    ("prob", "logit", "expected"),
    [
        (spanning(1.001, 2), HIGHER, "alpha-higher"),
        (spanning(0.999, 2), HIGHER, "inconclusive"),
        (HIGHER, spanning(0.999, 2), "inconclusive"),
        (spanning(0.1, 0.999), LOWER, "alpha-lower"),
        (spanning(0.1, 1.001), LOWER, "inconclusive"),
        (HIGHER, LOWER, "inconclusive"),
        (SAME, SAME, "equivalent"),
        (SAME, VAGUE, "inconclusive"),
    ],
)
def test_a_verdict_against_a_rival_needs_both_scales(prob, logit, expected):
    [c] = compared(over(prob, logit))
    assert c.verdict == expected and "control" not in say_all(c.reasons)


@pytest.mark.parametrize(("p", "expected"), [(0.024, "alpha-higher"), (0.026, "inconclusive")])
def test_the_rivals_are_one_family_under_holms_correction(p, expected):
    ratio = around(1 + 0.5 * t_for(p), 0.5)
    table = over(ratio).gap("match-role", prob=0.25 * ratio + around(0, 0.1, noise=1))
    assert [c.primary for c in compared(table)] == [True, True]
    assert compared(table)[0].verdict == expected


@pytest.mark.parametrize("rival", RIVALS)
@pytest.mark.parametrize(
    ("length", "matched"), [(2.099, True), (1.901, True), (2.101, False), (1.899, False)]
)
def test_a_rival_must_move_as_far_to_within_5_percent(rival, length, matched):
    names = ["delta", "delta_hidden"]
    counts, other = names[:: -1 if rival in ("match-pca", "match-complement") else 1]
    [c] = compared(over(HIGHER, rival=rival, **{counts: length, other: 9.0}))
    assert (c.verdict == "alpha-higher") == matched
    assert (Lacks.MATCHED_RIVAL in causes(c.reasons)) != matched


def test_lengths_that_tie_need_no_margin_and_those_that_a_table_lacks_are_trusted():
    none = Margins(delta=0)
    for length, expected in ((2 + 1.9e-4, "alpha-higher"), (2 + 2.1e-4, "inconclusive")):
        assert compared(over(HIGHER, delta=length), none)[0].verdict == expected
    assert compared(over(HIGHER, rival="match-pca"))[0].verdict == "alpha-higher"
    unmoved = Table().gap("match-subject", prob=HIGHER, delta=0.0)
    assert compared(unmoved.gap("match-other", prob=1.0, delta=0.0))[0].verdict == "alpha-higher"


def test_the_rivals_gap_must_be_clearly_positive():
    table = Table().gap("match-subject", prob=around(2, noise=1), delta=2.0)
    [c] = compared(table.gap("match-other", prob=spanning(-0.001, 1)))
    assert (c.verdict, c.reasons[0].cause) == ("inconclusive", Untestable.DENOMINATOR_NOT_POSITIVE)


def test_an_arm_with_a_control_is_a_users_own_whatever_its_name():
    e = over(HIGHER).ratio("away-subject", prob=HIGHER).evidence()
    assert (e.rivals, e.targeted) == (["match-other"], ["away-subject", "match-subject"])


def specific(table, margins=USUAL):
    verdict, evidence, _ = answers.beats_rival(table.evidence(), "match-other", margins)
    return verdict, *(" ".join(sentence.split()[:3]) for sentence in evidence[1:])


ABOVE, ACROSS_ABOVE = spanning(1.251, 2), spanning(1.249, 2)
BELOW, ACROSS_BELOW = spanning(0.5, 1.249), spanning(0.5, 1.251)
DEPENDS = "undecided", "It depends on"


@pytest.mark.parametrize(
    ("prob", "logit", "expected"),
    [
        (ABOVE, ABOVE, ("yes",)),
        (ACROSS_ABOVE, ABOVE, DEPENDS),
        (ABOVE, ACROSS_ABOVE, DEPENDS),
        (BELOW, BELOW, ("no",)),
        (ACROSS_BELOW, BELOW, DEPENDS),
        (BELOW, ACROSS_BELOW, DEPENDS),
        (ABOVE, BELOW, DEPENDS),
        (VAGUE, VAGUE, ("undecided",)),
        (ABOVE, None, ("yes", "Only one scale")),
        (BELOW, None, ("no", "Only one scale")),
    ],
)
def test_a_rival_is_beaten_above_the_upper_margin_on_both_scales(prob, logit, expected):
    assert specific(over(prob, logit)) == expected


@pytest.mark.parametrize("ends", [(1.25, 2), (0.5, 1.25)])
def test_a_ratio_whose_interval_ends_on_the_margin_is_undecided(ends, monkeypatch):
    monkeypatch.setattr(contrasts, "rival_ratio", lambda *_: Between(*ends))
    assert specific(over(HIGHER))[0] == "undecided"


def test_the_users_margin_takes_the_place_of_ours_and_an_unfair_rival_gives_no_answer():
    assert specific(over(HIGHER), Margins(ratio=(0.5, 2)))[0] == "no"
    with pytest.raises(Missing):
        specific(over(HIGHER, delta=1.0))


@pytest.mark.parametrize(
    ("random", "pca", "expected"),
    [
        ("yes", ABOVE, "yes"),
        ("yes", ACROSS_ABOVE, "undecided"),
        ("yes", ACROSS_BELOW, "undecided"),
        ("yes", BELOW, "no"),
        ("yes", None, "undecided"),
        ("undecided", ABOVE, "undecided"),
        ("undecided", BELOW, "no"),
        ("no", ABOVE, "no"),
        ("no", None, "no"),
    ],
)
def test_special_must_beat_a_random_subspace_and_the_components(random, pca, expected, monkeypatch):
    monkeypatch.setattr(answers, "beats_random", lambda e: Answer(Shown(random), [], "noise"))
    table = over(ABOVE) if pca is None else over(pca, rival="match-pca")
    verdict, evidence, why = answers.is_special(table.evidence(), USUAL)
    assert verdict == expected and evidence[0] == f"Against a random subspace: {random}."
    assert evidence[1].startswith("Against the principal components")
    assert (why == "noise") == (random == "undecided")
    if (random, pca is None) == ("yes", True):
        assert why == "the table has no match-pca arm"


def test_the_components_can_say_no_in_a_table_without_a_random_subspace():
    assert answers.is_special(over(BELOW, rival="match-pca").evidence(), USUAL)[0] == "no"


def found(table, **fields):
    findings = find(table.means(**fields), USUAL)
    assert [c.evidence.dataset for c in findings.rivals] == ["all", "one"]
    return findings.rivals[-1], findings.answers["q1-specific"].verdict


@pytest.mark.parametrize(("layer", "stands"), [(HIGHER, True), (VAGUE, True), (LOWER, False)])
def test_a_layer_that_contradicts_the_average_withholds_a_rivals_verdict(layer, stands):
    c, answer = found(over(HIGHER), mixed=("layer",), parts={"layer 1": over(layer).means()})
    assert (c.verdict, answer) == (
        ("alpha-higher", "yes") if stands else ("inconclusive", "undecided")
    )


@pytest.mark.parametrize("pull", [1, -1])
def test_a_negative_pull_withholds_a_rivals_verdict(pull):
    c, answer = found(over(HIGHER).gap("identity", prob=around(0.1 * pull)))
    assert (c.verdict == "alpha-higher") == (answer == "yes") == (pull > 0)


def test_items_that_lack_the_rival_are_left_out_of_both_gaps():
    half = np.arange(ITEMS) < ITEMS / 2
    table = Table().gap(
        "match-subject", prob=np.where(half, around(1.5, 0.01), 9), delta=np.where(half, 1, 5)
    )
    known = np.where(half, 1, np.nan)
    [c] = compared(table.gap("match-other", prob=known, delta=known))
    assert c.outcome.ratio.value == pytest.approx(1.5, abs=1e-3) and c.verdict == "alpha-higher"
