"""The clauses of a result's `reason` column."""

import math
from collections.abc import Sequence
from typing import Any

from causalprobe.inference.families import Direction
from causalprobe.inference.reasons import Untestable
from causalprobe.reporting.wording.phrases import Phrases, counted, dominated, level_named
from causalprobe.store.schema import LEMMAS
from causalprobe.study.verdicts import Change, Checked, Compared, Lacks, Slope, Support


def _only_one(what: str, stratified: bool) -> str:
    return f"{'a dataset has' if stratified else 'there is'} only one {what}"


def _no_rows(arm: str, control: bool, swapped: bool) -> str:
    kind = f"{arm} control" if control else arm
    return f"the table has no swapped {kind} rows" if swapped else f"the table has no {kind} rows"


def _gap_differs(change: Change, small: bool, margins: Sequence[float]) -> str:
    clause = f"the gap is {'larger' if change == Change.HIGHER else 'smaller'} than the control's"
    if small:
        clause += f", but the change is small: the ratio is within {margins[0]:g} to {margins[1]:g}"
    return clause


def _interval(verdict: Support, low: float, high: float) -> str:
    where = {Support.VIOLATED: "lies wholly outside", Support.SUPPORTED: "lies inside"}
    if math.isinf(high):
        allowed = f"at least {low:g}"
    else:
        allowed = f"at most {high:g}" if math.isinf(low) else f"{low:g} to {high:g}"
    return f"the interval {where.get(verdict, 'crosses the edge of')} what is allowed ({allowed})"


def _quoted(names: Sequence[str]) -> str:
    return ", ".join(f"“{name}”" for name in dict.fromkeys(names))


def _unsettled(checks: Sequence[str], causes: Sequence[str]) -> str:
    asides = "".join(f" ({cause})" for cause in dict.fromkeys(causes))
    return f"the data do not settle {_quoted(checks)}{asides}"


def _fragile(rows: Sequence[Any]) -> str:
    first, others = rows[0], len(rows) - 1
    clause = f"without {level_named(first.factor, first.level)} it is “{first.verdict_without}”"
    return (
        f"{clause}, and leaving out {counted(others, 'other level')} changes it too"
        if others
        else clause
    )


_DIFFERENCES = {
    Direction.HIGHER: "it is higher than in the other run",
    Direction.LOWER: "it is lower than in the other run",
    Direction.INCONCLUSIVE: "no difference is established",
}
_SLOPES = {
    Slope.AS_PREDICTED: "the slope has the predicted sign",
    Slope.OPPOSITE: "the slope has the other sign",
    Slope.INCONCLUSIVE: "the slope's sign is not established",
}

PHRASES: Phrases = {
    Untestable.NO_ITEMS: "no item has all the rows that this needs",
    Untestable.ONE_ITEM: lambda stratified: _only_one("item", stratified),
    Untestable.ONE_LEVEL: lambda factor, stratified: _only_one(
        f"{factor} lemma" if factor in LEMMAS else factor, stratified
    ),
    Untestable.NO_VARIANCE: "the values do not vary between items",
    Untestable.NO_VARIANCE_BETWEEN_LEVELS: "the values do not vary between clusters",
    Untestable.DENOMINATOR_NOT_POSITIVE: "{name} is not clearly positive",
    Lacks.ARM: "the table has no {arm} arm",
    Lacks.ROWS: _no_rows,
    Lacks.COLUMN: "the table has no {column} column",
    Lacks.GEOMETRY: "the table has no geometry columns",
    Lacks.TARGETED_ARM: "the table has no targeted arm",
    Lacks.CONTROLLED_ARM: "the table has no targeted arm with a control",
    Lacks.ANY_ARM: "the table has none of the arms that this needs",
    Lacks.REFERENCE: "the table has neither a control for {arm} nor a baseline arm",
    Lacks.MOVED_BASELINE: "the table has no baseline rows with δ above 0",
    Lacks.DELTA: "the table gives no δ for these rows",
    Lacks.MATCHED_CONTROL: "the control's mean δ is {control:.3g}, but the arm's is {own:.3g}",
    Lacks.SECOND_DATASET: "with one dataset there is nothing to pool; see the rows of {dataset}",
    Lacks.GAMMA_BELOW_1: "γ may be near 1, where the gap is 0",
    Lacks.CEILING: "the error is not shown to have levelled off by the farthest radius",
    Lacks.DAMAGE_SCALE: "Δ's scale is unknown until the error levels off",
    Compared.GAP_DIFFERS: _gap_differs,
    Compared.GAP_EQUIVALENT: "the ratio of the gaps is within {margins[0]:g} to {margins[1]:g}",
    Compared.GAP_UNSETTLED: "the gap neither differs from the control's nor is shown within "
    "{margins[0]:g} to {margins[1]:g} of it",
    Compared.CONDITIONS_HOLD: lambda conditions: ", ".join(conditions),
    Compared.CONDITIONS_FAIL: lambda conditions: f"not shown: {', '.join(conditions)}",
    Compared.CONDITION_FAILS_CORRECTED: "not shown after correction for multiplicity: {condition}",
    Compared.ERROR_CHANGED: lambda rose: (
        f"M {'rose' if rose else 'fell'}; this rule says nothing about α"
    ),
    Compared.ERROR_UNCHANGED: "no change in M was detected; this rule says nothing about α",
    Compared.NUMBER_ASSUMED: "{condition} is assumed, for want of decoded numbers",
    Compared.NEAREST_BASELINE: "with no control, the reference is the nearest baseline radius",
    Compared.BEYOND_BASELINE: "{count:,} item means that no baseline radius reaches are left out",
    Compared.DETECTABLE: "an effect of {effect:.2g} would have been detectable",
    Compared.SLOPE: lambda verdict: _SLOPES[verdict],
    Compared.DEPENDS_ON_SCALE: "it depends on the scale: “{prob}” on probability, but “{logit}” on "
    "log-odds",
    Compared.ONE_SCALE: "only one scale was seen, as there are no usable log-odds",
    Compared.NEGATIVE_PULL: "the distractor's pull is clearly negative, so the outcome or the "
    "swapped column is probably the wrong way round",
    Compared.CONTRADICTED: "the rows' average is “{verdict}”, but {level} contradicts that",
    Compared.UNCHECKED_MIXTURE: "it averages over {columns}, whose levels were not checked",
    Compared.DOMINATED: dominated,
    Compared.FRAGILE: _fragile,
    Compared.NO_SHARED_RADIUS: "the two runs have no radius of this arm in common",
    Compared.DIFFERENCE: lambda verdict: _DIFFERENCES[verdict],
    Lacks.TWIN: "the table has no prob_twin column, or the metric is not prob",
    Checked.INTERVAL: _interval,
    Checked.REJECTED: lambda checks: f"the data reject {_quoted(checks)}",
    Checked.UNSETTLED: _unsettled,
    Checked.ALL_INSIDE: "every interval lies inside what is allowed",
    Checked.NO_CHECK: "it has no check that decides",
}
