"""Which variant of A6 the data prefer."""

import pandas as pd

from causalprobe.reporting.blocks import intervals
from causalprobe.reporting.phrases import listed


def _link(variant: str) -> str:
    return "logistic" if variant == "logistic" else "linear"


def _rival(rows: pd.DataFrame) -> pd.Series:
    """Of one scheme's rows, which are in order: the best with the other link, or else the second."""
    others = rows[rows["variant"].map(_link) != _link(rows["variant"].iloc[0])]
    return others.iloc[0] if len(others) else rows.iloc[1]


def _margin(rival: pd.Series) -> str:
    saved, most, least = rival[["difference", "ci_low", "ci_high"]] / (rival["score"] or 1)
    interval = f" [{least:.0%}, {most:.0%}]".replace("-", "−") if pd.notna(least) else ""
    return f"{saved:.0%}{interval} below {rival['variant']}'s on held-out {rival['held_out']}s"


def _sizes(sensitivity: pd.DataFrame, variant: str) -> str:
    rows = sensitivity[(sensitivity["variant"] == variant) & (sensitivity["priors"] == "as set")]
    alpha = "α, in log-odds," if variant == "logistic" else "α"
    values = [
        value if known else "not identified"
        for value, known in zip(intervals(rows, "mean"), rows["identified"], strict=True)
    ]
    caveat = "" if rows["converged"].all() else " (from a fit that did not converge)"
    return f"{alpha} is {values[0]} and γ is {values[1]}{caveat}"


def preference(models: pd.DataFrame, sensitivity: pd.DataFrame) -> str:
    """A variant is preferred if it is clearly ahead of its rival, however items are held out."""
    schemes = [rows for _, rows in models.groupby("held_out", sort=False)]
    best, rivals = schemes[0]["variant"].iloc[0], [_rival(rows) for rows in schemes]
    kind = _link if "logistic" in set(models["variant"]) else str
    sizes = f"Under the paper's literal A6, {_sizes(sensitivity, 'literal')}."
    if len({kind(rows["variant"].iloc[0]) for rows in schemes}) > 1:
        leaders = (f"{x['variant'].iloc[0]} on held-out {x['held_out'].iloc[0]}s" for x in schemes)
        return f"The data prefer no variant: the best is {listed(leaders)}. {sizes}"
    clear = all(rival["ci_high"] < 0 for rival in rivals)
    sentences = [
        f"The data {'prefer' if clear else 'lean, though not clearly, to'} the {kind(best)} form "
        f"of A6: its squared error is {listed(map(_margin, rivals))}."
    ]
    far = models.groupby("variant")["far_score"].mean().dropna()
    if len(far) and kind(far.idxmax()) != kind(best):
        sentences.append(f"For far random moves, the {kind(far.idxmax())} form predicts better.")
    sentences.append(sizes)
    if best != "literal":
        sentences.append(f"Under the {best} variant, {_sizes(sensitivity, best)}.")
    return " ".join(sentences)
