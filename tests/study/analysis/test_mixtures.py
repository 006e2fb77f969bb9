"""A table that averages over layers gets no verdict that one layer contradicts."""

import pytest
from by_hand import NOISE, Table, around, causes, spanning

from causalprobe.study.analysis.comparisons import apply_rule
from causalprobe.study.analysis.rows import Row, withhold_contradicted
from causalprobe.study.analysis.rules import GAP, Margins
from causalprobe.study.analysis.verdicts import Support
from causalprobe.study.wording.reasons import Compared

HIGHER, LOWER, SAME = around(1.5), around(0.5), spanning(0.9, 1.1)
A_LITTLE_HIGHER, A_LITTLE_LOWER, VAGUE = around(1.1), around(0.9), spanning(0, 2)
PLAIN = Table().means()
CHECKED = Table().means(mixed=("layer",), parts={"layer 1": PLAIN})
UNCHECKED = Table().means(mixed=("layer",))


def compared(table):
    if not isinstance(table, Table):
        table = Table().ratio("arm", prob=table)
    e = table.evidence()
    return apply_rule(GAP, [e], Margins(), by_radius=False)


def averaged(whole, *layers, means=CHECKED):
    [c] = compared(whole)
    parts = {f"layer {n}": compared(layer) for n, layer in enumerate(layers)}
    withhold_contradicted([c], means, parts)
    return c.verdict, c.reasons[0].cause


@pytest.mark.parametrize(
    ("whole", "layer", "contradicted"),
    [
        (HIGHER, HIGHER, False),
        (HIGHER, VAGUE, False),
        (HIGHER, LOWER, True),
        (HIGHER, SAME, True),
        (A_LITTLE_HIGHER, SAME, False),
        (A_LITTLE_HIGHER, A_LITTLE_LOWER, True),
        (SAME, A_LITTLE_HIGHER, False),
        (SAME, around(1.24, 1), False),
        (SAME, around(1.26, 1), True),
        (SAME, around(0.81, 1), False),
        (SAME, around(0.79, 1), True),
        (SAME, Table().ratio("other", prob=HIGHER), False),
        (SAME, Table().gap("arm", prob=HIGHER), False),
        (SAME, Table().gap("arm", prob=HIGHER).gap("arm", control=True, prob=around(-1)), False),
        (VAGUE, SAME, False),
    ],
)
def test_a_comparison_is_withheld_if_any_layer_contradicts_it(whole, layer, contradicted):
    expected = ("inconclusive", Compared.CONTRADICTED) if contradicted else averaged(whole)
    assert averaged(whole, whole, layer) == expected


@pytest.mark.parametrize("edge", [0.5, 2])
def test_a_layer_whose_ratio_is_on_a_margin_contradicts_equivalence(edge):
    [c] = compared(SAME)
    c.margins = Margins(ratio=(0.5, 2))
    withhold_contradicted([c], CHECKED, {"1": compared(edge + NOISE[0])})
    assert c.verdict == "inconclusive"


def test_an_average_whose_layers_were_not_checked_gets_no_verdict():
    assert averaged(HIGHER, means=PLAIN) == ("alpha-higher", Compared.GAP_DIFFERS)
    assert averaged(HIGHER, means=UNCHECKED) == ("inconclusive", Compared.UNCHECKED_MIXTURE)


def rows(**verdicts):
    return [Row((name,), Support(verdict)) for name, verdict in verdicts.items()]


@pytest.mark.parametrize(
    ("whole", "layer", "means", "verdict", "why"),
    [
        ("supported", {"a": "supported"}, CHECKED, "supported", []),
        ("supported", {"a": "inconclusive"}, CHECKED, "supported", []),
        ("supported", {"a": "untestable"}, CHECKED, "supported", []),
        ("supported", {"b": "violated"}, CHECKED, "supported", []),
        ("supported", {"a": "violated"}, CHECKED, "inconclusive", [Compared.CONTRADICTED]),
        ("untestable", {"a": "violated"}, CHECKED, "untestable", []),
        ("supported", {}, UNCHECKED, "inconclusive", [Compared.UNCHECKED_MIXTURE]),
    ],
)
def test_any_other_verdict_is_withheld_if_a_layer_has_another_firm_one(
    whole, layer, means, verdict, why
):
    parts = {"layer 1": rows(a=whole), "layer 2": rows(**layer)}
    [row] = rows(a=whole)
    withhold_contradicted([row], means, parts)
    assert (row.verdict, causes(row.reasons)) == (verdict, why)
