"""What becomes of a test whose reference has several rows for each unit."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

from causalprobe.errors import InputError
from causalprobe.inference.draws import (
    LIKE_RANDOM,
    among_draws,
    central_range,
    fewest_draws,
    rank_test,
)
from causalprobe.inference.estimates import LEVEL
from causalprobe.inference.families import DIRECTED, Direction
from causalprobe.paired.arms import Pairs

UNEXPLAINED = "the reference's rows may be draws"
_REASONS = {
    LIKE_RANDOM: "it differs from the draws' mean, but does not stand out among the draws",
    Direction.INCONCLUSIVE: "the draws' mean is too uncertain to put the effect within the margin",
}


def withheld(tests: pd.DataFrame, family: Sequence[Pairs]) -> pd.DataFrame:
    """No verdict where nothing says whether those rows are draws or plain repeats."""
    unexplained = np.array([pairs.repeated for pairs in family]) & tests["p_value"].notna()
    return tests.assign(
        p_adjusted=tests["p_adjusted"].mask(unexplained),
        verdict=tests["verdict"].mask(unexplained, Direction.INCONCLUSIVE.value),
        reason=tests["reason"].mask(unexplained, UNEXPLAINED),
    )


def _arms(family: Sequence[Pairs], draws: np.ndarray) -> int:
    """How many arms meet the same draws: each condition, and each `by` level that shares them."""
    sharing = Counter(
        (pairs.condition, own.tobytes())
        for pairs, own in zip(family, draws, strict=True)
        if np.ptp(own) > 0
    )
    return len({pairs.condition for pairs in family}) * max(sharing.values(), default=1)


def ranked(tests: pd.DataFrame, family: Sequence[Pairs], margin: float | None) -> pd.DataFrame:
    """With the rank test's columns, and the verdicts on which both tests agree."""
    draws = np.array([pairs.draws for pairs in family])
    arms, count = _arms(family, draws), draws.shape[1]
    if count < fewest_draws(arms):
        raise InputError(
            f"Too few draws of the reference ({count}) for any p-value to reach {LEVEL}. At least "
            f"{fewest_draws(arms)} are needed: 20 for each arm that meets them, less 1."
        )
    centre = draws.mean(1)
    p_random = np.minimum(1, arms * rank_test(tests["estimate"].to_numpy() + centre, draws))
    verdict = pd.Series(map(among_draws, tests["verdict"], p_random))
    if margin is not None:
        error = stats.t.isf(LEVEL / 2, count - 1) * draws.std(1, ddof=1) / np.sqrt(count)
        passes_margin = tests[["band_low", "band_high"]].abs().max(axis=1) + error >= margin
        verdict[(verdict == Direction.EQUIVALENT) & passes_margin] = Direction.INCONCLUSIVE.value
    reason = tests["reason"].where(verdict == tests["verdict"], verdict.map(_REASONS))
    reason[verdict.isin(DIRECTED)] += ", and it stands out among the draws"
    low, high = central_range(draws) - centre
    return tests.assign(
        p_adjusted=np.maximum(tests["p_adjusted"], p_random),
        verdict=verdict,
        reason=reason,
        random_low=low,
        random_high=high,
        p_random=p_random,
        draws=count,
    )
