"""The clauses of a result's `reason` column."""

import math
from collections.abc import Sequence
from enum import member

from causalprobe.inference.families import FEW_LEVELS, Direction
from causalprobe.inference.reasons import Cause
from causalprobe.reporting.phrases import counted
from causalprobe.study.analysis.verdicts import Change, Slope, Support


def level_named(factor: str, level: str) -> str:
    if factor == "clean_error":
        return f"quartile {level} of the clean error"
    return f"the {factor} “{level}”"


def _dominated(factor: str, levels: int) -> str:
    clause = (
        f"most of the uncertainty comes from differences between the {levels:,} levels of {factor}"
    )
    return f"{clause}, too few for an exact interval" if levels < FEW_LEVELS else clause


def _no_rows(arm: str, control: bool, swapped: bool) -> str:
    kind = f"{arm} control" if control else arm
    return f"the table has no swapped {kind} rows" if swapped else f"the table has no {kind} rows"


def _gap_differs(change: Change, small: bool, margins: Sequence[float], other: str) -> str:
    clause = f"the gap is {'larger' if change == Change.HIGHER else 'smaller'} than {other}"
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


def _fragile(factor: str, level: str, verdict: str, others: int) -> str:
    more = f", and leaving out {counted(others, 'other level')} changes it too" if others else ""
    return f"without {level_named(factor, level)} it is “{verdict}”{more}"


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


class Lacks(Cause):
    """What keeps a quantity from being measured."""

    ARM = "the table has no {arm} arm"
    ROWS = member(_no_rows)
    COLUMN = "the table has no {column} column"
    GEOMETRY = "the table has no geometry columns"
    TARGETED_ARM = "the table has no targeted arm"
    POSITIONS = "a slope needs moves of one length to several places, so run more targeted arms"
    CONTROLLED_ARM = "the table has no targeted arm with a control"
    ANY_ARM = "the table has none of the arms that this needs"
    REFERENCE = "the table has neither a control for {arm} nor a baseline arm"
    MOVED_BASELINE = "the table has no baseline rows with δ above 0"
    DELTA = "the table gives no δ for these rows"
    MATCHED_CONTROL = "the control's mean δ is {control:.3g}, but the arm's is {own:.3g}"
    MATCHED_RIVAL = "the rival's mean length is {rival:.3g}, but match-subject's is {own:.3g}"
    SECOND_DATASET = "with one dataset there is nothing to pool; see the rows of {dataset}"
    GAMMA_BELOW_1 = "γ may be near 1, where the gap is 0"
    CEILING = "the error is not shown to have levelled off by the farthest radius"
    DAMAGE_SCALE = "Δ's scale is unknown until the error levels off"
    TWIN = "the table has no prob_twin column, or the metric is not prob"


class Compared(Cause):
    """What a rule of §3.3, or a slope of §3.5, showed."""

    GAP_DIFFERS = member(_gap_differs)
    GAP_EQUIVALENT = "the ratio of the gaps is within {margins[0]:g} to {margins[1]:g}"
    GAP_UNSETTLED = (
        "the gap neither differs from {other} nor is shown within "
        "{margins[0]:g} to {margins[1]:g} of it"
    )
    CONDITIONS_HOLD = member(lambda conditions: ", ".join(conditions))
    CONDITIONS_FAIL = member(lambda conditions: f"not shown: {', '.join(conditions)}")
    CONDITION_FAILS_CORRECTED = "not shown after correction for multiplicity: {condition}"
    ERROR_CHANGED = "M {went}; this rule says nothing about α"
    ERROR_UNCHANGED = "no change in M was detected; this rule says nothing about α"
    NUMBER_ASSUMED = "{condition} is assumed, for want of decoded numbers"
    NEAREST_BASELINE = "with no control, the reference is the nearest baseline radius"
    BEYOND_BASELINE = "{count:,} item means that no baseline radius reaches are left out"
    DETECTABLE = "an effect of {effect:.2g} would have been detectable"
    SLOPE = member(lambda verdict: _SLOPES[verdict])
    DEPENDS_ON_SCALE = "it depends on the scale: “{prob}” on probability, but “{logit}” on log-odds"
    ONE_SCALE = "only one scale was seen, as there are no usable log-odds"
    NEGATIVE_PULL = (
        "the distractor's pull is clearly negative, so the outcome or the "
        "swapped column is probably the wrong way round"
    )
    CONTRADICTED = "the rows' average is “{verdict}”, but {level} contradicts that"
    UNCHECKED_MIXTURE = "it averages over {columns}, whose levels were not checked"
    DOMINATED = member(_dominated)
    FRAGILE = member(_fragile)
    WEAKENS = "the move onto the subject weakens the pull, and this asks if it strengthens it most"
    NO_SHARED_RADIUS = "the two runs have no radius of this arm in common"
    DIFFERENCE = member(lambda verdict: _DIFFERENCES[verdict])


class Checked(Cause):
    """What a check, or all of an assumption's, showed."""

    INTERVAL = member(_interval)
    REJECTED = member(lambda checks: f"the data reject {_quoted(checks)}")
    UNSETTLED = member(_unsettled)
    ALL_INSIDE = "every interval lies inside what is allowed"
    NO_CHECK = "it has no check that decides"
