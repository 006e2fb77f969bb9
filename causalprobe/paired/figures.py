"""The figure of `test`."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

from causalprobe.files.levels import natural
from causalprobe.reporting.family_figures import MAX_PANELS, forest, heat_map


def family(tests: pd.DataFrame, by: Sequence[str], effect: str, margin: float | None) -> Figure:
    on_grid = tests[~tests[list(by)].isin([""]).any(axis=1)].dropna(subset=[*by, "estimate"])
    if len(by) == 2 and 0 < on_grid["condition"].nunique() <= MAX_PANELS:
        texts = on_grid[list(by)].select_dtypes(exclude=["number", "bool"])
        orders = {x: pd.CategoricalDtype(sorted(set(texts[x]), key=natural)) for x in texts}
        return heat_map(on_grid.astype(orders), by, effect)
    return forest(tests, by, effect, margin)
