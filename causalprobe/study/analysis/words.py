"""Words that predict an error (§5.3, Appendix B): PMI = ln P(error | word) / P(error)."""

import re
from contextlib import suppress
from numbers import Real

import numpy as np
import pandas as pd
from scipy.stats import beta

from causalprobe.errors import InputError
from causalprobe.study.analysis.evidence import Evidence
from causalprobe.study.analysis.verdicts import Missing
from causalprobe.study.arms import IDENTITY

COLUMNS = ("dataset", "metric", "word", "sentences", "errors", "pmi", "ci_low", "ci_high")
METRICS = ("sd", "pmv")
_MASK = re.compile(r"\[mask\]|<mask>")


def _is_share(score: object) -> bool:
    return isinstance(score, Real | np.bool_) and 0 <= float(score) <= 1


def problem_words(sentences: pd.DataFrame) -> pd.DataFrame:
    """PMI of each word with an error, from columns `dataset`, `text` and `sd` or `pmv`.

    P(error | word) is Laplace's (errors + 1)/(sentences + 2), and the 95% interval is that of the
    Beta distribution with this mean. It treats sentences as independent, so it only describes.
    A dataset with no error has no PMI and no rows.

    Example:
        problem_words(pd.read_csv("sentences.csv"))
    """
    metrics = [metric for metric in METRICS if metric in sentences]
    if not metrics or not {"dataset", "text"} <= set(sentences):
        raise InputError("Problem words need the columns dataset, text, and sd or pmv.")
    if odd := [m for m in metrics if not all(map(_is_share, sentences[m].dropna()))]:
        raise InputError(f"The column {odd[0]} must be from 0 to 1, where 1 is an error.")
    texts = sentences["text"].fillna("").astype(str).str.lower()
    words = [sorted(set(re.findall(r"\w+", _MASK.sub(" ", text)))) for text in texts]
    tables = []
    for dataset, group in sentences.assign(word=words).groupby("dataset"):
        for metric in metrics:
            if not (rate := group[metric].mean()) > 0:
                continue
            counts = (
                group.explode("word").groupby("word")[metric].agg(sentences="count", errors="sum")
            )
            a, b = counts["errors"] + 1, counts["sentences"] - counts["errors"] + 1
            counts["pmi"] = np.log(a / (a + b) / rate)
            counts["ci_low"], counts["ci_high"] = (
                np.log(beta.ppf(q, a, b) / rate) for q in (0.025, 0.975)
            )
            counts = counts.reset_index().sort_values(["pmi", "word"], ascending=[False, True])
            tables.append(counts.assign(dataset=dataset, metric=metric)[list(COLUMNS)])
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=COLUMNS)


def word_table(e: Evidence) -> pd.DataFrame:
    """Problem words of a run's items under `identity`; empty if the table has no text."""
    items = e.items.assign(text=e.items["text"] + " " + e.items["verb"])
    for metric in METRICS:
        with suppress(Missing):
            items[metric] = e.values(metric, IDENTITY)
    items = items[e.items["text"] != ""]
    return problem_words(items) if set(METRICS) & set(items) else pd.DataFrame(columns=COLUMNS)
