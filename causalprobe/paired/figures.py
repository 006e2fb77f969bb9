"""The figure of `test`."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

from causalprobe.reporting.family_figures import MAX_PANELS, forest, heat_map


def family(tests: pd.DataFrame, by: Sequence[str], effect: str, margin: float | None) -> Figure:
    on_grid = tests.dropna(subset=[*by, "estimate"])
    if len(by) == 2 and 0 < on_grid["condition"].nunique() <= MAX_PANELS:
        return heat_map(on_grid, by, effect)
    return forest(tests, by, effect, margin)
