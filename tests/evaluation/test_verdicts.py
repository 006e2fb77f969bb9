"""When a model gets an item wrong, as docs/evaluate.md gives it."""

import math

import pytest

from causalprobe.errors import InputError
from causalprobe.evaluation.items.formulas import Region, parse_formula
from causalprobe.evaluation.verdicts import breaks_formula, is_wrong

A, B, C = (f"(1;%{name}%)" for name in "abc")


def slack(formula, *bits):
    surprisals = {Region(name, 1): x for name, x in zip("abc", bits, strict=False)}
    return parse_formula(formula, "a suite").slack(surprisals)


@pytest.mark.parametrize(
    ("margin", "wrong"), [(-1.05e-4, True), (-1e-4, False), (0.0, False), (1.0, False)]
)
def test_a_pair_is_wrong_when_its_margin_is_negative_by_more_than_a_tie(margin, wrong):
    assert is_wrong(margin) == wrong


@pytest.mark.parametrize(("margin", "wrong"), [(0.0, True), (1e-4, True), (1.05e-4, False)])
def test_a_tie_breaks_a_suites_formula(margin, wrong):
    assert breaks_formula(margin) == wrong


@pytest.mark.parametrize(
    ("formula", "right", "wrong"),
    [
        (f"{A} < {B}", (1, 2), (2, 1)),
        (f"{A} > {B}", (2, 1), (1, 2)),
        (f"{A} = {B}", (1, 1.00085), (1, 1.00101)),
        (f"{A} = {B}", (1.00085, 1), (1.00101, 1)),
        (f"{A} + {B} > {C}", (1, 2, 2.9), (1, 2, 3.1)),
        (f"{A} - {B} > {C}", (3, 2, 0.9), (3, 2, 1.1)),
        (f"{A} - [{B} - {C}] > 0", (1, 2, 1.1), (1, 2, 0.9)),
        (f"-{A} > -2", (1.9,), (2.1,)),
        (f"+{A} + 1 < 3", (1.9,), (2.1,)),
        (f"[{A} < {B}] & [{A} < {C}]", (1, 2, 2), (1, 0, 2)),
        (f"[{A} < {B}] & [{A} < {C}]", (1, 2, 2), (1, 2, 0)),
        (f"[{A} < {B}] | [{A} < {C}]", (1, 0, 2), (1, 0, 0)),
        (f"[{A} < {B}] | [{A} < {C}]", (1, 2, 0), (1, 0, 0)),
        (f"[[{A} < {B}] | [{A} < {C}]] & [{A} > 1]", (2, 3, 0), (0, 3, 3)),
    ],
)
def test_an_item_is_right_when_its_formula_holds(formula, right, wrong):
    assert not breaks_formula(slack(formula, *right) * math.log(2))
    assert breaks_formula(slack(formula, *wrong) * math.log(2))


def test_an_items_margin_is_the_room_that_its_tightest_formula_has():
    assert slack(f"[{A} < {B}] & [{A} < {C}]", 1, 5, 3) == 2
    assert slack(f"{A} = {B}", 1, 1) == 0.001


def test_a_star_is_the_whole_sentence():
    formula = parse_formula("(*;%a%) > (1;%a%)", "a suite")
    assert formula.slack({Region("a", None): 5, Region("a", 1): 2}) == 3


@pytest.mark.parametrize(
    ("formula", "fault"),
    [
        (f"{A} > 1 & {B} > 1 | {C} > 1", "mixes & and"),
        (f"{A} < {B} < {C}", "one comparison"),
        (f"[{A} < {B}] + {C} > 1", "only regions and numbers"),
    ],
)
def test_a_formula_that_could_mean_two_things_decides_nothing(formula, fault):
    with pytest.raises(InputError, match=fault):
        slack(formula, 1, 2, 3)
