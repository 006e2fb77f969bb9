"""How the rows of effects.csv get their verdicts as one family, on effects set by hand."""

from itertools import chain

import numpy as np
import pandas as pd
import pytest
from by_hand import ITEMS, around, causes, spanning, t_for
from statsmodels.stats.multitest import multipletests

from causalprobe.inference.judging import Levels
from causalprobe.inference.reasons import Untestable, say_all
from causalprobe.patching.analysis import effects
from causalprobe.patching.stored import MEASURED, Patches
from causalprobe.patching.verdicts import Why
from causalprobe.patching.wording import answer
from causalprobe.prompts.factors import PAIR

ONE_ITEM = np.where(np.arange(ITEMS) == 0, 5.0, np.nan)


def judged(*sites, **options):
    return analysed(*sites, **options).table


def analysed(*sites, total=20.0, added=1, direction="noising", **columns):
    """Each site gives the effects of `whole` and of any subspaces. The margin is 1.

    After its complement, a subspace has `added` times its effect alone.
    """
    names = np.arange(ITEMS).astype(str)
    items = pd.DataFrame({"dataset": "one", "template": names, PAIR: names, **columns})
    cells, passes = [], []
    for number, site in enumerate(sites):
        layer = number if direction == "noising" else 0
        for subspace, effect in site.items():
            cells.append({"layer": layer, "region": "noun", "index": None, "subspace": subspace})
            passes.append(
                {"base": 0, "donor": total, "patched": effect, "rank": 1, "random": 0}
                | {"complement": site["whole"] - added * effect, "random_complement": site["whole"]}
            )
    measured = {
        name: np.array([[np.resize(own.get(name, np.nan), ITEMS) for own in passes]], float)
        for name in MEASURED
    }
    settings = {"regions": [x for x in columns if x not in ("probe", "template", "dataset")]}
    patches = Patches(
        {"patch": settings},
        items,
        pd.DataFrame(cells).assign(component="residual", direction=direction),
        measured,
    )
    return effects(patches, 0.05)


@pytest.mark.parametrize(
    ("effect", "verdict"),
    [
        (spanning(1.01, 2), "used"),
        (spanning(0.99, 2), "inconclusive"),
        (spanning(-0.99, 0.99), "unused"),
        (0.0, "unused"),
        (5.0, "used"),
    ],
)
def test_one_site_is_judged_by_its_own_interval_or_by_the_value_that_all_items_give(
    effect, verdict
):
    assert judged({"whole": effect})["verdict"].item() == verdict


@pytest.mark.parametrize(
    ("total", "said"),
    [
        (spanning(-1, 5), "about 3 times the data would decide it"),  # (3 / 2)², rounded up
        (spanning(-3, 3.2), "even 10 times the data would probably not decide it"),
    ],
)
def test_an_unclear_total_is_given_with_the_data_that_would_show_it(total, said):
    table = judged({"whole": around(5)}, total=total)
    assert table["total_band_low"].item() < 0 < table["total_band_high"].item()
    table = table.assign(reason=table["reason"].map(say_all))
    text = " ".join(chain.from_iterable(answer(table, 0.05)))
    assert f"no clear effect to measure this one against. If the estimate holds, {said}" in text


def test_an_unclear_total_on_few_levels_gets_no_forecast():
    templates = (np.arange(ITEMS) % 10).astype(str)
    by_template = np.resize([1.0, -1.0], ITEMS)
    table = judged({"whole": 5 + by_template}, total=0.1 + by_template, template=templates)
    table = table.assign(reason=table["reason"].map(say_all))
    text = " ".join(chain.from_iterable(answer(table, 0.05)))
    assert "no clear effect to measure" in text and "times the data" not in text


def test_a_site_is_judged_by_the_interval_that_covers_all_rows():
    row = judged({"whole": spanning(1.01, 2)}, {"whole": around(5)}).iloc[0]
    assert row["band_low"] < 1 < row["ci_low"] and row["verdict"] == "inconclusive"


@pytest.mark.parametrize(("p", "verdict"), [(0.049, "used"), (0.051, "inconclusive")])
def test_rows_without_a_test_cost_the_others_nothing(p, verdict):
    sites = {"whole": around(5)}, {"whole": 0.0}, {"whole": ONE_ITEM}
    assert judged(*sites, total=around(t_for(p), 1, noise=1))["verdict"][0] == verdict


@pytest.mark.parametrize(("p", "verdict"), [(0.01, "used"), (0.03, "inconclusive")])
def test_every_test_behind_a_verdict_is_at_the_familys_level(p, verdict):
    table = judged({"whole": around(5), "mine": around(0.5 + t_for(p), 1, noise=1)})
    assert table["verdict"].tolist() == ["used", verdict]


@pytest.mark.parametrize(
    ("effect", "sign", "why"),
    [
        (spanning(0.01, 2), "higher", [Why.PRESENT, Why.CROSSES_MARGIN]),
        (spanning(-2, -0.01), "lower", [Why.PRESENT, Why.CROSSES_MARGIN]),
        (spanning(-0.01, 2), "", [Why.CROSSES_MARGIN]),
        (spanning(0.01, 0.5), "higher", [Why.WITHIN_MARGIN]),
    ],
)
def test_an_effect_can_have_a_sign_and_no_verdict(effect, sign, why):
    row = judged({"whole": effect}).iloc[0]
    assert (row["sign"], causes(row["reason"])) == (sign, why)


def test_q_values_are_benjamini_and_hochbergs():
    p = [0.001, 0.02, 0.03, 0.5]
    table = judged(*({"whole": around(t_for(x), 1)} for x in p))
    assert table["q_value"].tolist() == pytest.approx(multipletests(p, method="fdr_bh")[1])


@pytest.mark.parametrize(
    ("last", "sign", "verdict", "why"),
    [
        (7.0, "higher", "used", [Why.BEYOND_MARGIN]),
        (0.5, "higher", "inconclusive", [Why.PRESENT, Levels.ONLY_ON_AVERAGE]),
        (-0.5, "", "inconclusive", [Levels.ONLY_ON_AVERAGE]),
    ],
)
def test_with_three_templates_an_effect_must_be_in_each(last, sign, verdict, why):
    template = np.arange(ITEMS) % 3
    effect = np.array([9, 6, last])[template] + around(0, 0.01)
    row = judged({"whole": effect}, template=template.astype(str)).iloc[0]
    assert (row["sign"], row["verdict"], causes(row["reason"])) == (sign, verdict, why)
    assert row["in_each"] == row["held_fixed"] == "template"


def test_a_subspace_must_be_used_in_each_of_three_templates_too():
    template = np.arange(ITEMS) % 3
    site = {"whole": around(10), "mine": np.array([9, 6, 0.5])[template] + around(0, 0.01)}
    row = judged(site, template=template.astype(str)).iloc[1]
    assert (row["verdict"], causes(row["reason"])) == ("inconclusive", [Levels.ONLY_ON_AVERAGE])


def test_an_effect_that_cannot_be_tested_is_inconclusive_and_says_why():
    row = judged({"whole": ONE_ITEM}).iloc[0]
    assert (row["verdict"], *causes(row["reason"])) == ("inconclusive", Untestable.ONE_ITEM)


@pytest.mark.parametrize("sign", [1, -1])
def test_shares_are_given_only_where_the_whole_vector_has_a_clear_effect(sign):
    clear = judged({"whole": sign * around(4), "mine": sign * around(1, noise=1)})
    assert clear["share"].tolist() == pytest.approx([1, 0.25])
    unclear = judged({"whole": around(sign * 0.01, 0.1), "mine": around(1, noise=1)})
    assert unclear["share"].isna().all()
    assert causes(unclear["reason"][1]) == [Why.NO_WHOLE_EFFECT]


@pytest.mark.parametrize(("low", "said"), [(1.105, True), (0.99, False)])
def test_a_share_clearly_above_1_says_so(low, said):
    table = judged({"whole": 4.0, "das": 4 * spanning(low, 1.5)})
    assert causes(table["reason"][1]) == [Why.CARRIES] + [Why.OVERSHOOTS] * said


def test_a_subspace_of_an_unused_site_says_that_its_whole_is_small():
    table = judged(*({"whole": around(x), "a": x / 2, "b": x / 2} for x in (0.5, 5)))
    assert table["verdict"].tolist() == ["unused"] + ["used"] * 5
    assert [Why.SMALL_WHOLE in causes(own) for own in table["reason"]] == [0, 1, 1, 0, 0, 0]


@pytest.mark.parametrize(
    ("subspace", "fixed", "said"),
    [("means", "noun", True), ("mine", "noun", False), ("means", "probe", False)],
)
def test_a_learned_subspace_names_the_factors_that_were_not_held_out(subspace, fixed, said):
    table = judged({"whole": around(4), subspace: around(2, noise=1)}, **{fixed: "same"})
    assert causes(table["reason"][1]) == [Why.CARRIES] + [Why.NOT_HELD_OUT] * said


def test_a_subspaces_effect_is_that_alone_and_its_share_the_mean_of_both_orders():
    row = judged({"whole": around(4), "mine": around(1, noise=1)}, added=3).iloc[1]
    measured = row[["effect", "share_alone", "share_added", "share"]]
    assert measured.tolist() == pytest.approx([1, 0.25, 0.75, 0.5])


def test_a_subspaces_sign_and_p_value_are_of_its_effect_alone_and_allow_for_all_rows():
    row = judged({"whole": around(4), "mine": around(t_for(0.04), 1, noise=1)}, added=-9).iloc[1]
    assert row["sign"] == "" and row["p_adjusted"] >= 0.08 and row["band_high"] > 4


def test_the_two_directions_are_judged_apart_and_their_difference_has_only_a_sign():
    table = judged(
        {"whole": around(0.5)}, {"whole": around(3, noise=1)}, direction=["noising", "denoising"]
    )
    assert table["effect"].tolist() == pytest.approx([0.5, 3, 2.5])
    assert table["verdict"].tolist() == ["unused", "used", ""] and set(table["sign"]) == {"higher"}


@pytest.mark.parametrize("datasets", [["all"], ["a", "b"]])
def test_each_templates_effect_is_given_once(datasets):
    template, dataset = np.arange(ITEMS) % 2, np.repeat(datasets, ITEMS // len(datasets))
    columns = {"template": template.astype(str), "dataset": dataset}
    found = analysed({"whole": around(1.0), "mine": template + 2.0}, added=3, **columns)
    levels = found.levels.query("subspace == 'mine'")
    assert levels["dataset"].tolist() == np.repeat(datasets, 2).tolist()
    assert levels["effect"].tolist() == [2, 3] * len(datasets)
    assert Levels.ONLY_ON_AVERAGE not in causes(found.table["reason"][0])
