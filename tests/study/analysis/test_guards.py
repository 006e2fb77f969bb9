"""The "Tables that would mislead" of docs/methods/statistics.md: the warnings, and what is withheld."""

import re

import numpy as np
import pytest
from by_hand import ITEMS, Between, Table, around, causes, spanning, with_p

from causalprobe.study.analysis import findings, hypotheses
from causalprobe.study.analysis.assumptions.judging import Assumption, Check
from causalprobe.study.analysis.cautions import cautions, pulls_backwards
from causalprobe.study.analysis.evidence import Evidence
from causalprobe.study.analysis.rules import GAP, Margins
from causalprobe.study.wording.reasons import Compared, Lacks

FORWARDS, BACKWARDS = around(0.1), around(-0.1)
TEMPLATES = np.repeat(["a", "b"], ITEMS // 2)


@pytest.mark.parametrize(
    ("table", "backwards"),
    [
        (Table().gap("identity", prob=spanning(-1, -0.001)), True),
        (Table().gap("identity", prob=spanning(-1, 0.001)), False),
        (Table().gap("identity", prob=FORWARDS, logit=BACKWARDS), True),
        (Table().gap("identity", prob=BACKWARDS, logit=FORWARDS), True),
        (Table().gap("arm", control=True, prob=BACKWARDS), True),
        (Table().gap("arm", control=True, prob=BACKWARDS).gap("identity", prob=FORWARDS), False),
        (Table().gap("arm", prob=BACKWARDS), False),
    ],
)
def test_the_pull_is_backwards_if_clearly_negative_on_either_scale(table, backwards):
    assert pulls_backwards(table.evidence()) == backwards


@pytest.mark.parametrize(
    ("factor", "backwards"), [("template", True), ("probe", True), ("subject", False)]
)
def test_a_backwards_pull_need_not_generalise_over_templates_or_probes(factor, backwards):
    pull = around(np.where(TEMPLATES == "a", -0.1, -0.2))
    e = Table(**{factor: TEMPLATES}).gap("identity", prob=pull).evidence(factors=(factor,))
    assert pulls_backwards(e) == backwards


@pytest.mark.parametrize(
    ("pulls", "named"),
    [((0.1, 0.1), []), ((0.3, -0.1), ["In two the"]), ((0.1, -0.3), ["The"])],
)
def test_a_backwards_pull_is_pointed_out_in_the_pool_or_else_in_a_dataset(pulls, named):
    table = Table(["one", "two"]).gap("identity", prob=np.concatenate([around(x) for x in pulls]))
    assert [
        x.partition(" distractor's pull is clearly negative")[0] for x in cautions(table.means())
    ] == named


@pytest.mark.parametrize(("error", "slip"), [(0.5, "swapped is inverted"), (0.51, "right answer")])
def test_a_backwards_pull_is_put_down_to_the_outcome_if_the_error_is_over_a_half(error, slip):
    table = Table().arm("identity", prob=error).arm("identity", swapped=True, prob=around(0.9))
    assert slip in cautions(table.means())[0]


@pytest.mark.parametrize(("low", "said"), [(0.501, [True]), (0.499, [])])
def test_a_model_that_is_clearly_wrong_more_often_than_not_is_pointed_out(low, said):
    table = Table().arm("arm", 0, prob=around(0.1)).arm("identity", prob=spanning(low, 0.9))
    assert ["worse than chance" in x for x in cautions(table.means())] == said


@pytest.mark.parametrize("ends", [(-1, 0), (0.5, 1)])
def test_an_interval_that_ends_on_0_or_on_a_half_gets_no_warning(ends, monkeypatch):
    monkeypatch.setattr(Evidence, "mean", lambda e, y: Between(*ends))
    assert cautions(Table().gap("identity", prob=0.0).means()) == []


@pytest.mark.parametrize(("mass", "named"), [(0.299, [["b"]]), (0.3, [])])
def test_a_template_whose_median_mass_is_under_three_tenths_is_named(mass, named):
    table = Table(template=TEMPLATES, mass=[0.9] * 17 + [mass] * 15).arm("identity", prob=FORWARDS)
    assert [re.findall("“(.*?)”", x) for x in cautions(table.means())] == named


@pytest.mark.parametrize(
    ("templates", "end"), [(1, "“all items” (0.10)."), (10, "(0.10)."), (11, "and 1 more.")]
)
def test_at_most_ten_such_templates_are_named(templates, end):
    names = ["", *map(str, range(1, templates))]
    [warning] = cautions(Table(template=names, mass=0.1).arm("identity", prob=FORWARDS).means())
    assert warning.endswith(end) and warning.count("“") == min(templates, 10)
    assert "mass under 0.3," in warning


def too_small(means):
    """Each dataset that a warning names, with how little it has."""
    return [re.match(r"The dataset (\w+) has only (\w+)", x).groups() for x in cautions(means)]


@pytest.mark.parametrize(
    ("levels", "said"),
    [
        ((16, 16), []),
        ((4, 2), []),
        ((9, 4), [("two", str(ITEMS))]),
        ((5, 2), [("two", str(ITEMS))]),
        ((16, 7), []),
        ((16, 6), [("two", str(ITEMS))]),
        ((16, 1), [("two", "one")]),
        ((16,), []),
    ],
)
def test_a_dataset_that_halves_the_degrees_of_freedom_or_stops_the_tests_is_named(levels, said):
    subjects = [f"{at} {item % n}" for at, n in enumerate(levels) for item in range(ITEMS)]
    table = Table(["one", "two"][: len(levels)], subject=subjects).arm("identity", prob=FORWARDS)
    assert too_small(table.means(factors=("subject",))) == said


@pytest.mark.parametrize(
    ("levels", "items", "words"),
    [
        (2, 2 * ITEMS, "freedom for subject from 17 to"),
        (1, 2 * ITEMS, "one subject, so .* out of --clusters.$"),
        (1, ITEMS + 1, "one item, so .* leave it out.$"),
    ],
)
def test_the_warning_says_what_a_small_dataset_lacks(levels, items, words):
    subjects = np.concatenate([np.arange(ITEMS) % 16, 16 + np.arange(ITEMS) % levels])
    table = Table(["one", "two"], subject=subjects).arm("identity", prob=FORWARDS)
    table.items = table.items.head(items)
    assert re.search(words, cautions(table.means(factors=("subject",)))[0])


def test_exactly_half_the_degrees_of_freedom_get_no_warning():
    levels = np.arange(ITEMS)
    subjects = np.concatenate([levels % 2, 2 + levels % 5, 2 + levels % 5])  # 3 df, of 6
    table = Table(["a", "b", "c"], subject=subjects).arm("identity", prob=FORWARDS)
    assert cautions(table.means(factors=("subject",))) == []


@pytest.mark.parametrize(("items", "named"), [(ITEMS + 1, [("two", "one")]), (1, [])])
def test_a_dataset_of_one_item_is_named_if_there_are_others(items, named):
    table = Table(["one", "two"]).arm("identity", prob=FORWARDS)
    table.items = table.items.head(items)
    assert too_small(table.means()) == named


@pytest.fixture
def find(monkeypatch):
    """With one slope, which is as predicted unless the arm's gap is under its control's."""

    def slope(e, distance, outcome):
        sign = -1 if e.average(e.gap("arm")) > 0.25 else 1
        return with_p(1e-6 if distance == "dist_dp_s" else 1, sign)

    monkeypatch.setattr(hypotheses, "slope", slope)
    return lambda table, **fields: findings.find(table.means(**fields), Margins())


def by_dataset(found):
    """The verdicts on the arm's gap, and on its slope."""
    slopes = [row for row in found.slopes if row.key[2:] == ("dist_dp_s", "gap")]
    gaps = {c.key[0]: c.verdict for c in found.comparisons if c.rule is GAP and not c.radii}
    return {row.key[0]: (gaps[row.key[0]], row.verdict) for row in slopes}


GIVEN, WITHHELD = ("alpha-higher", "as-predicted"), ("inconclusive", "inconclusive")


@pytest.mark.parametrize(
    ("pulls", "expected"),
    [
        ((0.3, -0.1), {"all": GIVEN, "one": GIVEN, "two": WITHHELD}),
        ((0.1, -0.3), {"all": WITHHELD, "one": WITHHELD, "two": WITHHELD}),
    ],
)
def test_a_backwards_pull_withholds_its_datasets_verdicts_and_in_the_pool_all(
    find, pulls, expected
):
    table = Table(["one", "two"], template=TEMPLATES).ratio("arm", prob=around(2))
    found = find(table.gap("identity", prob=np.concatenate([around(x) for x in pulls])))
    assert by_dataset(found) == expected
    assert set(found.spread["verdict_without"]) == {expected["all"][0]}
    reasons = {c.rule.name: causes(c.reasons) for c in found.comparisons if c.key[0] == "two"}
    assert (reasons["gap"], reasons["match-subject"]) == ([Compared.NEGATIVE_PULL], [Lacks.ARM])
    assert causes(found.slopes[-1].reasons) == [Compared.NEGATIVE_PULL]


@pytest.mark.parametrize(
    ("ratio", "expected", "answer"), [(2, GIVEN, "yes"), (0.5, WITHHELD, "undecided")]
)
def test_no_finding_stands_that_a_layer_contradicts(find, ratio, expected, answer):
    parts = {"layer 1": Table().ratio("arm", prob=around(ratio)).means()}
    table = Table(template=TEMPLATES).ratio("arm", prob=around(2))
    found = find(table, mixed=("layer",), parts=parts)
    assert by_dataset(found)["one"] == expected
    assert set(found.spread["verdict_without"]) == {expected[0]}
    assert [x.verdict for x in found.answers.values()][:2] == [answer] * 2


def test_the_prediction_is_judged_on_the_headlines_slopes_of_the_gap(monkeypatch):
    def answer(*as_predicted):
        def slope(e, distance, outcome):
            return with_p(1e-6 if (e.dataset, outcome) in as_predicted else 1, -1)

        monkeypatch.setattr(hypotheses, "slope", slope)
        means = Table(["one", "two"]).ratio("arm", prob=around(2)).means()
        return findings.find(means, Margins()).answers["q1-predicted"].verdict

    assert (answer(("all", "gap")), answer(("all", "M"), ("one", "gap"))) == ("yes", "undecided")


def test_a_layer_withholds_a_no_too_and_an_open_answer_keeps_its_evidence(find):
    table = Table().ratio("arm", prob=around(2))
    table.arm("identity", prob=0.1, n_subspace=np.array([0, 0, 0, 1]))
    table.arm("swap-subspace", swapped=True, prob=0.0, n_subspace=np.array([1, 1, 1, 0]))
    assert find(table).answers["q2-readable"].verdict == "no"
    unchecked = find(table, mixed=("layer",)).answers
    assert unchecked["q2-readable"].verdict == "undecided"
    assert unchecked["q1-specific"] == find(table).answers["q1-specific"]


def test_no_answer_stands_that_a_layer_contradicts(find):
    def decoded(number):
        table = Table().ratio("arm", prob=around(2))
        table.arm("identity", prob=0.1, n_subspace=number)
        return table.arm("swap-subspace", swapped=True, prob=0.0, n_subspace=1 - number)

    def readable(number):
        found = find(decoded(np.ones(1)), mixed=("layer",), parts={"1": decoded(number).means()})
        return found.answers["q2-readable"].verdict

    assert (readable(np.ones(1)), readable(np.array([0, 0, 0, 1]))) == ("yes", "undecided")


@pytest.mark.parametrize(
    ("layer", "verdict"),
    [
        (Table().arm("identity", prob=around(0.9)), "inconclusive"),
        (Table().arm("identity", prob=spanning(0, 1)), "supported"),
        (Table().arm("arm", prob=around(0.9)), "supported"),
    ],
)
def test_no_assumption_is_supported_that_a_layer_violates(layer, verdict):
    competent = Assumption("B1", "", "", [Check("M", lambda e: e.mean(e.M("identity")), high=0.5)])
    means = Table().arm("identity", prob=FORWARDS).means(mixed=("l",), parts={"1": layer.means()})
    rows = findings.check_assumptions(means, [competent])
    assert {row.verdict for row in rows if row.key[0] == "one"} == {verdict}


def test_a_verdict_says_which_factor_dominates_it_and_whether_it_rests_on_one_level(find):
    ratio = around(np.where(TEMPLATES == "a", 3, 1))
    table = Table(template=TEMPLATES).ratio("arm", prob=ratio)
    fragile, vague = (find(table, factors=factors) for factors in ((), ("template",)))
    for found, why in ((fragile, Compared.FRAGILE), (vague, Compared.DOMINATED)):
        [c] = (c for c in found.comparisons if c.primary and c.rule is GAP)
        assert {Compared.FRAGILE, Compared.DOMINATED} & set(causes(c.reasons)) == {why}


def test_verdicts_without_each_level_are_shown_where_nothing_was_withheld(find):
    ratio = around(np.where(TEMPLATES == "a", 1.9, 0.1))
    found = find(Table(template=TEMPLATES).ratio("arm", prob=ratio))
    assert by_dataset(found)["one"][0] == "inconclusive"
    assert found.spread["verdict_without"].tolist() == ["alpha-lower", "alpha-higher"]
