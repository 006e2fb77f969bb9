"""The rows and verdicts of `steer`, from effects that are set by hand."""

import numpy as np
import pandas as pd
import pytest
from by_hand import ITEMS, around, t_for
from scipy import stats

from causalprobe.prompts.factors import PAIR
from causalprobe.prompts.scopes import scopes
from causalprobe.steering.analysis import steering

SPREAD = np.linspace(-1, 1, 19)


def judged(*effects, rivals=SPREAD, isotropic=(), doses=(1, 2, 3), damage=None, **columns):
    """A dose for each of `effects`. A reference has one effect on every item."""
    items = pd.DataFrame({"dataset": "d", "template": "t", PAIR: map(str, range(ITEMS))} | columns)
    references = np.tile([*rivals, *isotropic], (ITEMS, 1))
    y = np.stack([np.column_stack([own, references]) for own in effects], 1)
    samples = np.stack([y, np.abs(y) if damage is None else damage + 0 * y], -1)
    cells = [("L1.resid", dose) for dose in doses[: len(effects)]]
    return steering(samples, cells, len(rivals), scopes(items, []))


def only(effect, **options):
    (row,) = judged(effect, **options)[0].itertuples()
    return row


@pytest.mark.parametrize(
    ("effect", "verdict", "reason"),
    [
        (around(1.2), "higher", "and stands out"),
        (around(-1.2), "lower", "and stands out"),
        (around(1.0), "like-random", "does not stand out"),
        (around(-0.5), "like-random", "does not stand out"),
        (around(3, se=2), "inconclusive", "may equal"),
        (np.full(ITEMS, 0.0), "inconclusive", "do not vary"),
        (np.append(around(3)[1:], np.inf), "inconclusive", "not finite"),
    ],
)
def test_a_direction_needs_the_items_and_the_rank(effect, verdict, reason):
    row = only(effect)
    assert row.verdict == verdict and reason in row.reason


def test_the_items_are_tested_against_the_references_mean_and_not_against_0():
    assert only(around(5, se=0.1), rivals=SPREAD + 5).verdict == "inconclusive"
    row = only(around(2, se=0.1), rivals=SPREAD + 5)
    assert row.verdict == "lower" and row.effect == pytest.approx(2)
    assert (row.ci_low, row.ci_high) == pytest.approx(stats.t.interval(0.95, ITEMS - 1, 2, 0.1))


@pytest.mark.parametrize(
    ("width", "p", "verdict", "reason"),
    [(1, 0.05, "higher", "and stands out"), (3, 0.1, "like-random", "of its norm")],
)
def test_a_contrast_must_beat_its_flips_and_isotropic_directions_too(width, p, verdict, reason):
    isotropic = [*SPREAD[:-1], width]
    row = only(around(2), rivals=SPREAD / 10, isotropic=isotropic)
    assert (row.verdict, row.p_random, row.p_isotropic) == (verdict, 0.05, p)
    assert reason in row.reason
    assert (row.random_low, row.random_high) == pytest.approx((-0.095, 0.095))
    assert (row.isotropic_low, row.isotropic_high) == pytest.approx(
        np.percentile(isotropic, [2.5, 97.5])
    )
    damages = 2, np.abs(SPREAD).mean() / 10, np.abs(isotropic).mean()
    assert (row.damage, row.random_damage, row.isotropic_damage) == pytest.approx(damages)


@pytest.mark.parametrize(
    ("doses", "p", "verdict"),
    [((1, 0), 0.049, "higher"), ((1, 0), 0.051, "inconclusive"), ((1, 2), 0.049, "inconclusive")],
)
def test_every_dose_but_0_shares_the_level(doses, p, verdict):
    rows = judged(around(3, se=3 / t_for(p)), around(0), doses=doses)[0]
    assert rows["verdict"][0] == verdict
    assert (rows["p_items"][0] < 0.05) == (verdict == "higher")


@pytest.mark.parametrize("sign", [1, -1])
def test_reversed_is_the_share_that_goes_against_the_mean(sign):
    effect = np.array([3.0] * 20 + [-1] * 8 + [0, -1e-7, -1e-5, 1e-7])
    assert only(sign * effect).reversed == pytest.approx(0.25)


def test_with_few_templates_a_direction_must_hold_in_each():
    template = np.repeat(["a", "b"], ITEMS // 2)
    rows, levels, _ = judged(
        around(0, se=0.01) + np.where(template == "a", 9, -1), template=template
    )
    assert (rows["verdict"][0], rows["in_each"][0]) == ("inconclusive", "template")
    assert list(levels["effect"]) == pytest.approx([9, -1])
    assert (
        only(around(0, se=0.01) + np.where(template == "a", 9, 1), template=template).verdict
        == "higher"
    )


def test_datasets_count_equally_and_share_the_level_with_their_pool():
    dataset, template = np.repeat(["a", "b"], [8, 24]), np.tile(["x", "y"], ITEMS // 2)
    effect = around(0, se=0.01, noise=1) + np.where(dataset == "a", 2, 6)
    rows, levels, _ = judged(effect, dataset=dataset, template=template)
    assert list(rows["dataset"]) == ["all", "a", "b"] and list(levels["dataset"]) == [*"aabb"]
    assert list(rows["effect"]) == list(map(pytest.approx, [4, 2, 6]))
    assert list(rows["damage"]) == list(map(pytest.approx, [4, 2, 6]))
    noisy = judged(around(3, se=3 / t_for(0.03)), dataset=np.repeat(["a", "b"], ITEMS // 2))[0]
    assert noisy["verdict"][0] == "inconclusive"
