"""Templates and regions that are worked out from plain prompts."""

from itertools import islice
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from causalprobe.prompts.ioi import NAMES, TEMPLATES, ioi_pairs
from causalprobe.prompts.plain import PlainRow, plain_pairs

CAUSAL = SimpleNamespace(causal=True)
PLACES = "store garden school office station house hospital restaurant".split()
THINGS = "ring bone book drink snack kiss ball letter".split()


def understood(prompts):
    rows = [
        PlainRow("d", a, b, (" x",), (), {"row": str(n)}, "") for n, (a, b) in enumerate(prompts)
    ]
    return sorted(plain_pairs(rows, CAUSAL, chat=False), key=lambda pair: int(pair.columns["row"]))


def filled(templates, each, places=PLACES, seed=0):
    """Only the repeated name differs within a pair, so the other slots must be found across rows."""
    rng = np.random.default_rng(seed)
    for template in np.repeat(templates, each):
        a, b, c = rng.choice(NAMES, 3, replace=False)
        words = {"place": rng.choice(places), "thing": rng.choice(THINGS)}
        yield tuple(template.format(f"{a} and {b}", name, **words) for name in (b, c))


def groups(pairs):
    return pd.factorize(np.array([pair.columns["template"] for pair in pairs]))[0].tolist()


@pytest.mark.parametrize("each", [3, 20])
def test_thirty_templates_are_found(each):
    assert groups(understood(filled(TEMPLATES, each))) == np.repeat(range(30), each).tolist()


ALIKE = [
    "Then {0} went to the {place}. {1} gave a {thing} to",
    "Later {0} stood near the {place}. {1} gave a {thing} to",
    "Once {0} ran from the {place}. {1} sold a {thing} to",
]


@pytest.mark.parametrize("seed", range(5))
def test_templates_of_one_length_are_parted_by_their_own_words(seed):
    pairs = understood(filled(ALIKE, 12, seed=seed))
    assert groups(pairs) == np.repeat(range(3), 12).tolist()
    assert list(pairs[0].regions) == ["slot1", "slot2", "slot3", "diff1", "slot4", "answer"]


def test_a_slot_of_several_words_does_not_part_a_template():
    pairs = understood(filled(ALIKE[:1], 40, [*PLACES, "bus stop", "big old mill"]))
    assert set(groups(pairs)) == {0}
    assert {" bus stop", " store"} <= {pair.regions["slot3"][0] for pair in pairs}


@pytest.mark.parametrize(
    ("clean", "corrupted", "text"),
    [
        ("A and B met", "B and A met", "{diff1: A|B} and {diff2: B|A} met {answer: x|}"),
        (
            "In New York, {a|b}\n",
            "In Rome, {a|b}\n",
            "In {diff1: New York|Rome}, \\{a\\|b\\}\n {answer: x|}",
        ),
        ("the  boy", "the  tall boy", "the  {diff1: |tall} boy {answer: x|}"),
        ("我爱猫", "我爱狗", "我爱{diff1: 猫|狗} {answer: x|}"),
    ],
)
def test_regions_are_where_the_prompts_differ_and_no_character_changes(clean, corrupted, text):
    (pair,) = understood([(clean, corrupted)])
    assert pair.text == text
    assert [pair.filled(donor=x, answer="").text for x in (False, True)] == [clean, corrupted]


def test_a_recurring_clean_word_is_one_level_whatever_it_is_paired_with():
    pairs = understood((f"See {a} now", f"See {b} now") for a in NAMES[:3] for b in NAMES[3:9])
    assert len({pair.levels(causal=True)["diff1"] for pair in pairs}) == 3
    pairs = understood(
        (f"See {a} now", f"See {b} now") for x in NAMES[:3] for a, b in ((x, f"{x}s"), (f"{x}s", x))
    )
    assert len({pair.levels(causal=True)["diff1"] for pair in pairs}) == 3


def test_ioi_has_both_orders_of_each_template_and_donors_with_other_names():
    pairs = list(islice(ioi_pairs(0), 120))
    orders = {(pair.columns["template"], next(iter(pair.regions))) for pair in pairs}
    assert len(orders) == 60
    for pair in pairs:
        (io, a), (s1, b), (s2, c) = (pair.regions[name] for name in ("io", "s1", "s2"))
        assert pair.regions["answer"] == (io, s1) and s1 == s2 and len({io, s1, a, b, c}) == 5
