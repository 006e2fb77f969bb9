"""The five parts of Q1 and Q2, as "The answers" in docs/methods/statistics.md gives them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from by_hand import ITEMS, UNTESTABLE, Between, Table, around, spanning

from causalprobe.inference.claims import Shown
from causalprobe.inference.reasons import Reason
from causalprobe.study.analysis import answers, contrasts, spread
from causalprobe.study.analysis.comparisons import apply_rule
from causalprobe.study.analysis.evidence import Evidence, scopes
from causalprobe.study.analysis.findings import find
from causalprobe.study.analysis.hypotheses import HYPOTHESES
from causalprobe.study.analysis.rows import Row
from causalprobe.study.analysis.rules import GAP, Margins
from causalprobe.study.analysis.verdicts import Missing
from causalprobe.study.wording import answers as said
from causalprobe.study.wording.plain import ON_SCALE
from causalprobe.study.wording.reasons import Compared, Lacks

HIGHER, LOWER, SAME = around(1.5), around(0.5), spanning(0.9, 1.1)
A_LITTLE_HIGHER, A_LITTLE_LOWER, VAGUE = around(1.1), around(0.9), spanning(0, 2)
NO_SPREAD = pd.DataFrame(columns=spread.COLUMNS)


def comparisons(table):
    return apply_rule(GAP, list(scopes(table.means(), "prob").values()), Margins())


def changes(table):
    return answers.changes_alpha(comparisons(table), NO_SPREAD)


def beside_the_changes(answer):
    """Its other sentences, less that about the one scale."""
    assert answer.evidence[0].startswith("Against a random move")
    return [x for x in answer.evidence[1:] if not x.startswith("Only one scale")]


@pytest.mark.parametrize(
    ("first", "second", "expected", "lesser"),
    [
        (HIGHER, SAME, "yes", []),
        (VAGUE, LOWER, "yes", []),
        (SAME, SAME, "no", []),
        (SAME, A_LITTLE_HIGHER, "no", [said.ALL_SMALL]),
        (SAME, spanning(1.1, 2), "undecided", [said.NONE_LARGE]),
        (SAME, VAGUE, "undecided", []),
        (SAME, np.nan, "undecided", []),
    ],
)
def test_alpha_changes_if_one_arm_is_beyond_the_margins_and_not_if_all_are_within(
    first, second, expected, lesser
):
    answer = changes(Table().ratio("a", prob=first).ratio("b", prob=second))
    assert (answer.verdict, beside_the_changes(answer)) == (expected, lesser)
    assert (answer.why == said.EITHER) == (not lesser)


@pytest.mark.parametrize("ratio", [HIGHER, SAME])
def test_a_verdict_that_was_withheld_answers_nothing(ratio):
    family = comparisons(Table().ratio("a", prob=ratio))
    for c in family:
        c.withhold(UNTESTABLE.problem)
    assert answers.changes_alpha(family, NO_SPREAD)[0] == "undecided"


def test_only_the_gap_rule_says_whether_alpha_changes():
    found = find(Table().ratio("a", prob=SAME).means(), Margins())
    assert found.answers["q1-changes"].verdict == "no"


@pytest.mark.parametrize(
    "table",
    [
        Table().gap("a", prob=HIGHER),
        Table().gap("a", prob=HIGHER).gap("a", control=True, prob=around(-1, noise=1)),
    ],
)
def test_without_a_ratio_of_gaps_nothing_is_said_of_alpha(table):
    verdict, [sentence], _ = changes(table)
    assert verdict == "undecided" and sentence.startswith("This cannot be tested")


def test_without_a_targeted_arm_nothing_is_said_of_alpha():
    with pytest.raises(Missing):
        changes(Table().gap("identity", prob=HIGHER))


@pytest.mark.parametrize("across", ["radii", "datasets"])
@pytest.mark.parametrize(
    ("first", "second", "expected", "hidden"),
    [
        (HIGHER, LOWER, "undecided", ["higher", "lower"]),
        (A_LITTLE_HIGHER, A_LITTLE_LOWER, "no", ["higher", "lower"]),
        (around(3), LOWER, "yes", ["lower"]),
        (HIGHER, HIGHER, "yes", []),
        (spanning(0.7, 1.3), SAME, "no", []),
    ],
)
def test_changes_that_cancel_in_the_pool_are_named_and_if_large_forbid_a_no(
    across, first, second, expected, hidden
):
    if across == "radii":
        table = Table().ratio("a", 1, prob=first).ratio("a", 2, prob=second)
    else:
        table = Table(["one", "two"]).ratio("a", prob=np.concatenate([first, second]))
    verdict, evidence, why = changes(table)
    where = "at 1 radius" if across == "radii" else "in 1 dataset"
    named = "; ".join(f"{change} under a ({where})" for change in hidden)
    assert [x for x in evidence if "Pooling" in x] == [f"Pooling hides that α is {named}."] * bool(
        hidden
    )
    assert verdict == expected
    assert (said.PERHAPS_LARGE in evidence) == ("may cancel" in why) == (expected == "undecided")


def test_a_dataset_that_differs_from_the_pool_is_named_once_for_all_its_radii():
    table, ratio = Table(["one", "two"]), np.concatenate([around(3), LOWER])
    answer = changes(table.ratio("a", 1, prob=ratio).ratio("a", 2, prob=ratio))
    assert beside_the_changes(answer) == ["Pooling hides that α is lower under a (in 1 dataset)."]


def test_an_arms_only_radius_is_not_named_for_passing_a_milder_correction():
    barely = spanning(1.04, 2)
    answer = changes(Table().ratio("a", prob=barely).ratio("b", prob=barely))
    assert (answer.verdict, beside_the_changes(answer)) == ("undecided", [])


def slopes(**verdicts):
    """They are inconclusive unless given, and the first was not tested."""
    rows = [
        Row(
            ("one", h.name, name, "gap"), verdicts.get(name, "inconclusive"), cells={"p_value": 0.5}
        )
        for h in HYPOTHESES
        for name in h.signs
    ]
    rows[0].cells["p_value"] = np.nan
    return rows


ONE_OF_EACH = dict.fromkeys(("dist_dp_v", "dist_dp_s", "angle_ps", "angle_pd"), "opposite")


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        ({}, "undecided"),
        ({"dist_dp_v": "as-predicted"}, "undecided"),
        ({"dist_dp_v": "as-predicted", "relative_dp_v": "as-predicted"}, "yes"),
        (ONE_OF_EACH | {"dist_dp_s": "as-predicted"}, "yes"),
        (ONE_OF_EACH, "no"),
        (ONE_OF_EACH | {"relative_dp_v": "as-predicted"}, "no"),
        (ONE_OF_EACH | {"angle_pd": "inconclusive"}, "undecided"),
    ],
)
def test_a_prediction_needs_all_of_one_hypothesis_and_a_no_refutes_each(verdicts, expected):
    assert answers.as_predicted(slopes(**verdicts))[0] == expected


def test_slopes_that_were_not_tested_give_their_reason():
    rows = [
        replace(row, cells={"p_value": np.nan}, reasons=(Reason(Lacks.DELTA),)) for row in slopes()
    ]
    rows[0].reasons = (Reason(Lacks.GEOMETRY),)
    with pytest.raises(Missing, match="GEOMETRY"):
        answers.as_predicted(rows)


ONE_SCALE, DEPENDS, DISAGREE = "Only one scale", "It depends on", "The first comparison"


def special(probe, random=0.0, swap=0.0, logit=None, logit_swap=0.0):
    """Each arm's change of the gap, as a share of it. `swap` is swap-random less swap-subspace."""
    table = Table(two_scales=logit is not None).gap("identity", prob=0.25)
    swapped = {} if logit is None else {"logit": 0.125 + 0.25 * logit_swap}
    table.gap("swap-subspace", prob=0.125).gap("swap-random", prob=0.125 + 0.25 * swap, **swapped)
    on_logit = {} if logit is None else {"logit": 0.25 * (1 + logit)}
    table.gap("match-subject", prob=0.25 * (1 + probe), **on_logit)
    table.gap("match-random", prob=0.25 * (1 + random) + around(0, 1e-6, noise=1))
    verdict, evidence, why = answers.beats_random(table.evidence())
    remarks = [" ".join(sentence.split()[:3]) for sentence in evidence[1:]]
    assert (why == ON_SCALE, "disagree" in why) == (DEPENDS in remarks, DISAGREE in remarks)
    return verdict, *remarks


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("random", [0.2, -0.2])
@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (0.301, 0.5, ("yes", ONE_SCALE)),
        (0.299, 0.5, ("undecided",)),
        (0.1, 0.301, ("undecided",)),
        (0.1, 0.299, ("no", ONE_SCALE)),
    ],
)
def test_the_subspace_is_special_if_its_change_exceeds_a_random_ones_by_a_tenth(
    sign, random, low, high, expected
):
    assert special(sign * spanning(low, high), random) == expected


@pytest.mark.parametrize("ends", [(0.1, 0.5), (-0.5, -0.1), (0, 0.1), (-0.1, 0)])
def test_an_excess_whose_interval_ends_on_the_margin_is_undecided(ends, monkeypatch):
    monkeypatch.setattr(Evidence, "ratio", lambda *_: Between(*ends))
    assert special(0.0) == ("undecided",)


def test_a_change_that_is_far_less_than_a_random_subspaces_is_not_special():
    assert special(around(0.1), random=0.6)[0] == "no"


@pytest.mark.parametrize(
    ("random", "swap", "expected"),
    [
        (0.2, 0.2, ("yes", ONE_SCALE)),
        (0.2, -0.2, ("undecided", DISAGREE)),
        (0.4, 0.4, ("undecided", DISAGREE)),
    ],
)
def test_special_is_judged_as_it_stands_and_net_of_the_swap_arms(random, swap, expected):
    assert special(around(0.4), random, swap) == expected


@pytest.mark.parametrize(
    ("prob", "logit", "expected"),
    [
        (around(0.5), around(0.5), ("yes",)),
        (around(0.5), spanning(0.001, 0.5), ("yes",)),
        (around(0.5), spanning(-0.001, 0.5), ("undecided", DEPENDS)),
        (around(0), spanning(0.095, 0.099), ("no",)),
        (around(0), spanning(-0.01, 0.101), ("undecided", DEPENDS)),
        (spanning(0, 1), around(0.5), ("undecided",)),
    ],
)
def test_special_needs_log_odds_to_show_an_excess_for_yes_and_a_small_one_for_no(
    prob, logit, expected
):
    assert special(prob, logit=logit) == expected


def test_log_odds_too_are_judged_net_of_the_swap_arms():
    assert special(around(0.5), logit=around(0.5), logit_swap=0.7) == ("undecided", DEPENDS)


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [(0.601, 0.9, "yes"), (0.6, 0.9, "undecided"), (0.3, 0.6, "undecided"), (0.3, 0.599, "no")],
)
def test_number_is_readable_above_an_accuracy_of_six_tenths(low, high, expected, monkeypatch):
    monkeypatch.setattr(contrasts, "accuracy", lambda e, column: Between(low, high))
    assert answers.number_readable(Table().evidence())[0] == expected


@pytest.fixture
def used(monkeypatch):
    def answer(**gamma):
        monkeypatch.setattr(contrasts, "gamma", lambda e: gamma[e.outcome])
        table = Table(two_scales="logit" in gamma).arm("identity", prob=0.0)
        return answers.number_used(table.evidence())

    return answer


@pytest.mark.parametrize(
    ("low", "high", "expected", "small"),
    [
        (0.101, 0.5, "yes", False),
        (0.1, 0.5, "undecided", False),
        (-0.099, 0.099, "no", False),
        (0, 0.099, "no", False),
        (0.001, 0.099, "no", True),
        (-0.099, 0.1, "undecided", False),
        (-0.1, 0.099, "undecided", False),
        (-0.5, -0.2, "undecided", False),
    ],
)
def test_number_is_used_above_a_share_of_a_tenth_and_not_within_it(
    used, low, high, expected, small
):
    verdict, [sentence], _ = used(prob=Between(low, high))
    assert (verdict, "not zero" in sentence) == (expected, small)


LARGE, NOTHING, UNKNOWN = Between(0.2, 0.4), Between(-0.05, 0.05), Between(-1, 1)


@pytest.mark.parametrize(
    ("prob", "logit", "expected"),
    [
        (LARGE, LARGE, "yes"),
        (LARGE, UNKNOWN, "yes"),
        (LARGE, UNTESTABLE, "yes"),
        (LARGE, NOTHING, "undecided"),
        (NOTHING, LARGE, "undecided"),
        (NOTHING, UNKNOWN, "no"),
        (UNKNOWN, LARGE, "undecided"),
    ],
)
def test_log_odds_can_only_contradict_that_number_is_used(used, prob, logit, expected):
    assert used(prob=prob, logit=logit)[0] == expected


def test_a_share_that_cannot_be_tested_gives_its_reason(used):
    with pytest.raises(Missing):
        used(prob=UNTESTABLE)


@pytest.mark.parametrize(("pull", "others"), [(1, "yes"), (-1, "undecided")])
def test_a_negative_pull_leaves_only_readability(pull, others):
    table = Table().ratio("a", prob=HIGHER)
    table.arm("identity", prob=around(0.5 + 0.1 * pull), n_subspace=1.0)
    table.arm("identity", swapped=True, prob=0.5).arm("swap-subspace", prob=0.1)
    table.arm("swap-subspace", swapped=True, prob=np.linspace(0, 0.01, ITEMS), n_subspace=0.0)
    predicted = slopes(dist_dp_s="as-predicted")
    found = answers.answers(table.evidence(), comparisons(table), predicted, NO_SPREAD, Margins())
    assert {part: answer.verdict for part, answer in found.items()} == {
        **dict.fromkeys(("q1-changes", "q1-predicted", "q2-used"), others),
        **dict.fromkeys(("q1-specific", "q1-special"), "undecided"),  # for want of their arms
        "q2-readable": "yes",
    }
    assert (Compared.NEGATIVE_PULL.value in found["q1-changes"].evidence[0]) == (pull < 0)


@pytest.mark.parametrize(
    ("arm", "ratio", "primary", "expected"),
    [
        ("match-subject", 0.5, True, "undecided"),
        ("match-subject", 0.5, False, "no"),
        ("match-subject", 1.5, True, "no"),
        ("a", 0.5, True, "no"),
    ],
)
def test_no_rival_wins_because_the_move_weakens_the_pull(
    arm, ratio, primary, expected, monkeypatch
):
    monkeypatch.setattr(answers, "beats_rival", lambda *_: said.Answer(Shown.NO, []))
    table = Table().ratio(arm, prob=around(ratio))
    tested = [replace(c, primary=c.primary and primary) for c in comparisons(table)]
    predicted = slopes(dist_dp_s="as-predicted")
    found = answers.answers(table.evidence(), tested, predicted, NO_SPREAD, Margins())
    assert found["q1-specific"].verdict == found["q1-special"].verdict == expected
    assert found["q1-predicted"].verdict == "yes"
