"""Error against distance, the points behind the paper's Figures 1–3 and their like."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import pandas as pd

from causalprobe.prompts.agreement import BINARY
from causalprobe.study import arms
from causalprobe.study.analysis.evidence import Evidence
from causalprobe.study.analysis.hypotheses import DISTANCES
from causalprobe.study.analysis.verdicts import Missing

# Along a line the figures keep the sign, as the paper's footnote 3 does.
_SIGNED = {"along_ps": "dist_ps_v", "along_pd": "dist_pd_v"}
AXES = {"delta": "δ = ‖d′ − d‖"} | {
    _SIGNED.get(name, name): f"signed {label}" if name in _SIGNED else label
    for name, label in DISTANCES.items()
}
_SHOWN = (arms.IDENTITY, arms.BASELINE)


def _points(e: Evidence, name: str, radius: float) -> Iterator[dict[str, Any]]:
    columns = e.means.values
    place = {x: e.average(e.values(x, name, [radius])) for x in AXES if x in columns}
    for metric in (m for m in ("prob", *BINARY) if m in columns):
        error = e.on(metric).mean(e.values(metric, name, [radius]))
        low, high = error.interval()
        yield {"metric": metric, "error": error.value, "ci_low": low, "ci_high": high} | place


def curve_table(evidence: Iterable[Evidence]) -> pd.DataFrame:
    rows = []
    for e in evidence:
        for name in (*(name for name in _SHOWN if name in e.arms), *e.targeted):
            for radius in e.radii(name):
                key = {"dataset": e.dataset, "intervention": name, "radius": radius}
                with suppress(Missing):  # only swapped or control rows, which no figure shows
                    rows += [key | point for point in _points(e, name, radius)]
    first = ["dataset", "intervention", "radius", "metric", "error", "ci_low", "ci_high"]
    return pd.DataFrame(rows, columns=None if rows else first)
