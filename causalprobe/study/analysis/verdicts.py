"""Every verdict that the study gives. The values are the stored ones."""

import math
from collections.abc import Callable
from enum import StrEnum

from causalprobe.inference.estimates import Estimate, Mean
from causalprobe.inference.reasons import Reason


class Change(StrEnum):
    """Of α under an arm."""

    LOWER = "alpha-lower"
    HIGHER = "alpha-higher"
    EQUIVALENT = "equivalent"
    INCONCLUSIVE = "inconclusive"


DIRECTIONS = (Change.LOWER, Change.HIGHER)


class Slope(StrEnum):
    AS_PREDICTED = "as-predicted"
    OPPOSITE = "opposite"
    INCONCLUSIVE = "inconclusive"


class Support(StrEnum):
    SUPPORTED = "supported"
    VIOLATED = "violated"
    INCONCLUSIVE = "inconclusive"
    UNTESTABLE = "untestable"


class Missing(Exception):
    """The table lacks an arm, a column or a precondition."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = reason


def testable(estimate: Estimate) -> Estimate:
    """Raises `Missing` if it has a problem."""
    if estimate.problem:
        raise Missing(estimate.problem)
    return estimate


def measured(measure: Callable[..., Estimate], *arguments: object) -> Estimate:
    """Its problem is whatever was `Missing`."""
    try:
        return measure(*arguments)
    except Missing as missing:
        return Mean(math.nan, problem=missing.reason)
