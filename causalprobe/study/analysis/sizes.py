"""α beside the total effect of changing the distractor's word, as plain estimates."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from causalprobe.inference.estimates import Estimate, Mean
from causalprobe.study.analysis.contrasts import attraction, gamma, total_effect
from causalprobe.study.analysis.evidence import Evidence
from causalprobe.study.analysis.verdicts import Missing

COLUMNS = ("dataset", "quantity", "estimate", "ci_low", "ci_high", "reason", "covers")
QUANTITIES: dict[str, Callable[[Evidence], Estimate]] = {
    "alpha": lambda e: e.mean(attraction(e)),
    "total": lambda e: e.mean(total_effect(e)),
    "alpha_over_total": lambda e: e.ratio(attraction(e), total_effect(e), "the total effect"),
    "gamma": gamma,
}


def size_table(evidence: Sequence[Evidence]) -> pd.DataFrame:
    rows = []
    for e in evidence:
        for name, measure in QUANTITIES.items():
            try:
                size = measure(e)
            except Missing as missing:
                size = Mean(np.nan, problem=missing.reason)
            reasons = (size.problem,) if size.problem else ()
            rows.append((e.dataset, name, size.value, *size.interval(), reasons, e.coverage))
    return pd.DataFrame(rows, columns=COLUMNS)
