"""`used`, `unused` and `inconclusive`, as docs/patch.md gives them."""

from types import SimpleNamespace

import numpy as np
import pytest
from by_hand import ITEMS, around, causes, spanning, t_for

from causalprobe.inference.clusters import Clusters
from causalprobe.inference.families import FarTail
from causalprobe.inference.judging import Judge
from causalprobe.inference.reasons import say
from causalprobe.patching.contrasts import Orders
from causalprobe.patching.verdicts import Why, subspace_verdict, whole_verdict

INDEPENDENT = Clusters(np.zeros(ITEMS, int))
JUDGE = Judge(INDEPENDENT, 0.05)
both_signs = pytest.mark.parametrize("sign", [1, -1])


@pytest.mark.parametrize(
    ("y", "sign"),
    [
        (spanning(0.001, 1), 1),
        (spanning(-0.001, 1), 0),
        (spanning(-1, 0.001), 0),
        (spanning(-1, -0.001), -1),
        (np.full(ITEMS, 2e-5), 1),
        (np.full(ITEMS, 1e-5), 0),
        (around(9e-6, 1e-8), 0),
        (np.full(ITEMS, np.nan), 0),
    ],
)
def test_a_sign_needs_an_interval_that_excludes_0_or_a_constant_beyond_rounding(y, sign):
    assert JUDGE.sign(y) == sign


def test_a_sign_is_tested_as_far_out_as_the_simultaneous_interval():
    y = around(t_for(0.0009), 1)  # which Student's test alone would pass at 0.001
    mean = INDEPENDENT.mean(y)
    p = FarTail(mean, mean.value).p_two_sided()
    assert [Judge(INDEPENDENT, level).sign(y) for level in (0.001, p, 1.01 * p)] == [0, 0, 1]


def of_whole(sign, simultaneous, effect, total=8.0):
    """With a margin of an eighth, which is 1 unless another total is given."""
    whole, total = sign * effect, sign * total * np.ones(ITEMS)
    cell = SimpleNamespace(whole=whole, total=total)
    ends = tuple(sorted(sign * end for end in simultaneous))
    verdict, reasons = whole_verdict(cell, JUDGE, ends, 0.125)
    return verdict, *causes(reasons)


USED = "used", Why.BEYOND_MARGIN
OPPOSED = "used", Why.BEYOND_MARGIN, Why.OPPOSES
UNUSED = "unused", Why.WITHIN_MARGIN
UNSETTLED = "inconclusive", Why.CROSSES_MARGIN


@both_signs
@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (1.01, 3, USED),
        (1, 3, UNSETTLED),
        (-3, -1.01, OPPOSED),
        (-3, -1, UNSETTLED),
        (-0.99, 0.99, UNUSED),
        (0.5, 0.99, UNUSED),
        (-1, 0.99, UNSETTLED),
        (-0.99, 1, UNSETTLED),
        (-3, 3, UNSETTLED),
    ],
)
def test_a_site_is_used_beyond_the_margin_and_unused_within_it(sign, low, high, expected):
    assert of_whole(sign, (low, high), around((low + high) / 2)) == expected


@both_signs
@pytest.mark.parametrize(
    ("effect", "expected"), [(1.2, USED), (-1.2, OPPOSED), (0.8, UNUSED), (-0.8, UNUSED)]
)
def test_the_verdict_must_hold_for_any_total_that_the_data_allow(sign, effect, expected):
    cell = sign, (effect - 0.01, effect + 0.01), around(effect)
    assert of_whole(*cell, total=spanning(7, 9, noise=1)) == expected
    assert of_whole(*cell, total=spanning(6, 10, noise=1)) == UNSETTLED


@both_signs
def test_without_a_clear_total_there_is_no_verdict(sign):
    cell = sign, (4, 6), around(5)
    assert of_whole(*cell, total=spanning(0.01, 8, noise=1)) == USED
    assert of_whole(*cell, total=spanning(-0.01, 8, noise=1)) == ("inconclusive", Why.NO_TOTAL)


ABOVE, CROSSES_ABOVE = spanning(0.101, 0.5), spanning(0.099, 0.5)
WITHIN, NONE = spanning(-0.099, 0.099), around(0)


def of_subspace(sign, alone, added, random=(0, 0), separation=np.nan):
    """From its shares in the two orders, and those of random subspaces."""
    whole = 4.0 * (sign or 1) * np.ones(ITEMS)
    cell = SimpleNamespace(
        whole=whole,
        own=Orders(alone * whole, added * whole),
        random=Orders(random[0] * whole, random[1] * whole),
        separation=separation * np.ones(ITEMS),
    )
    verdict, [reason] = subspace_verdict(cell, JUDGE, sign)
    return verdict, reason.cause


@both_signs
@pytest.mark.parametrize(
    ("alone", "added", "verdict", "why"),
    [
        (ABOVE, ABOVE, "used", Why.CARRIES),
        (ABOVE, CROSSES_ABOVE, "inconclusive", Why.ONE_ORDER),
        (WITHIN, ABOVE, "inconclusive", Why.ONE_ORDER),
        (CROSSES_ABOVE, CROSSES_ABOVE, "inconclusive", Why.SHARE_UNSETTLED),
        (WITHIN, WITHIN, "unused", Why.CARRIES_NOTHING),
        (spanning(-0.099, 0.101), WITHIN, "inconclusive", Why.SHARE_UNSETTLED),
        (WITHIN, spanning(-0.101, 0.099), "inconclusive", Why.SHARE_UNSETTLED),
        (-ABOVE, -ABOVE, "inconclusive", Why.SHARE_UNSETTLED),
    ],
)
def test_a_share_must_be_above_a_tenth_or_within_it_in_both_orders(
    sign, alone, added, verdict, why
):
    assert of_subspace(sign, alone, added) == (verdict, why)


@both_signs
@pytest.mark.parametrize(
    ("random", "expected"),
    [
        ((0.29, 0.59), ("used", Why.CARRIES)),
        ((0.31, 0.59), ("inconclusive", Why.LIKE_RANDOM)),
        ((0.29, 0.61), ("inconclusive", Why.LIKE_RANDOM)),
    ],
)
def test_a_used_subspace_beats_a_random_one_in_each_order(sign, random, expected):
    assert of_subspace(sign, spanning(0.3, 0.5), spanning(0.6, 0.8), random) == expected


@pytest.mark.parametrize(("share", "verdict"), [(ABOVE, "used"), (NONE, "unused")])
def test_a_learned_subspace_must_tell_held_out_classes_apart(share, verdict):
    assert of_subspace(1, share, share, separation=spanning(0.01, 1))[0] == verdict
    partly_known = np.where(np.arange(ITEMS) < 2, np.nan, around(0, 1))
    for separation in (spanning(-0.01, 1), around(-1), partly_known):
        found = of_subspace(1, share, share, separation=separation)
        assert found == ("inconclusive", Why.NOTHING_LEARNED)


@pytest.mark.parametrize("share", [ABOVE, NONE])
def test_a_share_of_no_clear_effect_gets_no_verdict(share):
    assert of_subspace(0, share, share) == ("inconclusive", Why.NO_WHOLE_EFFECT)


def test_a_reason_gives_the_margin():
    cell = SimpleNamespace(whole=around(5), total=around(8))
    _, (reason,) = whole_verdict(cell, JUDGE, (4, 6), 0.125)
    assert "beyond 12.5% of" in say(reason)


@pytest.mark.parametrize(
    ("own", "when"), [(Orders(ABOVE, NONE), "alone"), (Orders(NONE, ABOVE), "after its complement")]
)
def test_a_reason_gives_the_one_order_in_which_a_share_is_clear(own, when):
    cell = SimpleNamespace(whole=np.ones(ITEMS), own=own, random=own, separation=np.nan)
    _, (reason,) = subspace_verdict(cell, JUDGE, 1)
    assert say(reason).endswith(f"is patched {when}")
