"""α beside the total effect of changing the distractor's word, as plain estimates."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from causalprobe.inference.estimates import Estimate
from causalprobe.inference.reasons import Reason, say
from causalprobe.study.analysis.contrasts import attraction, gamma
from causalprobe.study.analysis.evidence import Evidence
from causalprobe.study.analysis.rows import of_estimate
from causalprobe.study.analysis.verdicts import Missing, measured
from causalprobe.study.arms import IDENTITY
from causalprobe.study.wording.reasons import Lacks


def total_effect(e: Evidence) -> np.ndarray:
    """The rise in error from changing the distractor's word, of which α is the part at its token."""
    if "prob_twin" not in e.items or e.outcome != "prob":
        raise Missing(Reason(Lacks.TWIN))
    return e.M(IDENTITY) - e.items["prob_twin"].to_numpy(float)


QUANTITIES: dict[str, Callable[[Evidence], Estimate]] = {
    "alpha": lambda e: e.mean(attraction(e)),
    "total": lambda e: e.mean(total_effect(e)),
    "alpha_over_total": lambda e: e.ratio(attraction(e), total_effect(e), "the total effect"),
    "gamma": gamma,
}


def size_table(evidence: Iterable[Evidence]) -> pd.DataFrame:
    sizes = ((e, name, measured(size, e)) for e in evidence for name, size in QUANTITIES.items())
    return pd.DataFrame(
        {"dataset": e.dataset, "quantity": name, **of_estimate(x), "reason": say(x.problem)}
        | e.covers
        for e, name, x in sizes
    )
