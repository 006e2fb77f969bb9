"""Why a parameter is not identified, and what a fit warns of."""

from enum import Enum, auto


class Fitted(Enum):
    FIXED = auto()
    INSEPARABLE = auto()
    DATASET_LACKS_ROWS = auto()
    MOSTLY_PRIOR = auto()
    OUT_OF_RANGE = auto()
    NOT_MONOTONE = auto()
    NOT_MONOTONE_IN = auto()
    NOT_FITTED = auto()
    NOT_CONVERGED = auto()
    BINARY_METRIC = auto()
    NUMBER_ASSUMED = auto()
    NO_CEILING = auto()
