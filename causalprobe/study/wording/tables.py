"""The fit's tables as they are stored and shown."""

import pandas as pd

from causalprobe.inference.reasons import say_all


def worded(table: pd.DataFrame) -> pd.DataFrame:
    """With its reasons as text."""
    return table.assign(reason=list(map(say_all, table["reason"]))) if "reason" in table else table
