"""A6 is linear in probability, so a verdict on log-odds stands only if probability gives it too.

A gap in log-odds also moves with the level of the error, and can rise while α falls.
"""

import pandas as pd


def confirmed(
    on_logit: pd.DataFrame, on_prob: pd.DataFrame, verdict: str, reason: str, neither: str
) -> pd.DataFrame:
    """Two tables of the same rows -> the first, with unconfirmed verdicts set to `neither`."""
    ours, theirs = on_logit[verdict], on_prob[verdict]
    differ = (ours != neither) & (ours != theirs)
    why = "“" + ours + "” on log-odds, but “" + theirs + "” on probability, where A6 defines α"
    return on_logit.assign(
        **{verdict: ours.mask(differ, neither), reason: on_logit[reason].mask(differ, why)}
    )
