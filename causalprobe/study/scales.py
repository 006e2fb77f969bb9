"""A6 is linear in probability, so a verdict on log-odds stands only if probability gives it too.

A gap in log-odds also moves with the level of the error, and can rise while α falls.
"""

import pandas as pd

from causalprobe.inference.reasons import Reason
from causalprobe.study.verdicts import Compared


def confirmed(on_logit: pd.DataFrame, on_prob: pd.DataFrame, neither: str) -> pd.DataFrame:
    """Two tables of the same rows -> the first, with unconfirmed verdicts set to `neither`."""
    ours, theirs = on_logit["verdict"], on_prob["verdict"]
    differ = (ours != neither) & (ours != theirs)
    why = [
        (Reason(Compared.OTHER_SCALE, logit=a, prob=b),) for a, b in zip(ours, theirs, strict=True)
    ]
    reasons = on_logit["reason"].mask(differ, pd.Series(why, on_logit.index))
    return on_logit.assign(verdict=ours.mask(differ, neither), reason=reasons)
