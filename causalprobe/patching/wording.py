"""What `patch` found, in plain sentences, from the rows of effects.csv."""

import math
from collections.abc import Iterable, Iterator

import pandas as pd

from causalprobe.inference.deciding import times_the_data
from causalprobe.inference.families import FEW_LEVELS
from causalprobe.patching.settings import DENOISING, DIFFERENCE, NOISING, WHOLE
from causalprobe.patching.verdicts import SHARE_MARGIN, Use, Why
from causalprobe.reporting.blocks import number, with_ends
from causalprobe.reporting.family import why_open
from causalprobe.reporting.phrases import brief, counted, levels_covered, percent, what_would_decide
from causalprobe.settings import ANSWER, EVERY_TOKEN

NAMED = 4  # the most subspaces that the opening names
PLACE = ["site", "region", "direction"]
_REGIONS = {ANSWER: "the position of the prediction", EVERY_TOKEN: "every token at once"}


def first_dataset(effects: pd.DataFrame) -> pd.DataFrame:
    """The pooled rows, if there are several datasets."""
    return effects[effects["dataset"] == effects["dataset"].iloc[0]]


def largest_first(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sort_values("effect", key=abs, ascending=False, kind="stable")


def _place(row: pd.Series) -> str:
    region = row["region"]
    return f"{row['site']}, at {_REGIONS.get(region, f'“{brief(region)}”')}"


def _by_verdict(rows: pd.DataFrame) -> list[pd.DataFrame]:
    return [rows[rows["verdict"] == verdict] for verdict in Use]


def data_needed(rows: pd.DataFrame, margin: float) -> list[float]:
    """For each row, the multiple of the data that would decide it. NaN, if noise is not the obstacle."""
    return [
        times_the_data(
            row.effect, row.band_low, row.band_high, [-margin * row.total, margin * row.total]
        )
        if "crosses ±" in row.reason
        else math.nan
        for row in rows.itertuples()
    ]


def _where_used(whole: pd.DataFrame, under: str) -> Iterator[str]:
    used, _, unsettled = _by_verdict(whole)
    sites = counted(len(whole), "site")
    if len(used):
        yield f"The model uses {len(used):,} of {sites}{under}."
    elif len(unsettled):
        yield f"Among {sites}, none is shown to be used{under}."
    else:
        yield f"No site is used{under}."
    top = largest_first(used if len(used) else whole).iloc[0]
    size = with_ends(*top[["effect", "ci_low", "ci_high"]])
    yield f"The largest effect{' among them' * bool(len(used))} is {size}, from {_place(top)}."


def _terms(rows: pd.DataFrame, margin: float) -> Iterator[str]:
    yield "A site is one of the model's activations, at one region of the prompt."
    yield "Its effect is how far patching it moves the logit difference, log p(answer) − log p(wrong)."
    if DENOISING in set(rows["direction"]):
        yield "Noising patches the clean prompt, and denoising the corrupted one."
    top = rows.loc[rows["items"].idxmax()]
    items = counted(top["items"], "item")
    yield f"Changing the whole prompt has an effect of {number(top['total'])}, over {items}."
    yield f"A site is used if it clearly has over {100 * margin:g}% of that, and unused if clearly less."


def _to_show_a_total(unsettled: pd.DataFrame) -> Iterator[str]:
    """Where the lack of one keeps most verdicts open.

    An interval on few levels shrinks far faster than 1/√n, so it gives no forecast.
    """
    waiting = unsettled[unsettled["reason"].str.endswith(Why.NO_TOTAL.value)]
    if 2 * len(waiting) > len(unsettled):
        row = waiting.loc[waiting["items"].idxmax()]
        if min(levels_covered(row["covers"]).values(), default=0) < FEW_LEVELS:
            return
        total, low, high = row.reindex(["total", "total_band_low", "total_band_high"])
        yield from what_would_decide([times_the_data(total, low, high, [0])], row["covers"])


def _the_rest(whole: pd.DataFrame, margin: float, under: str) -> Iterator[str]:
    used, unused, unsettled = _by_verdict(whole)
    if against := (used["effect"] * used["total"] < 0).sum():
        yield f"At {against:,} of the used sites{under}, the patch pushes the other way."
    if len(unused) and len(unused) < len(whole):
        yield f"The model leaves {counted(len(unused), 'site')} unused{under}."
    if len(unsettled):
        yield f"The verdict is open at {counted(len(unsettled), 'site')}{under}."
        yield from why_open(unsettled, data_needed(unsettled, margin))
        yield from _to_show_a_total(unsettled)
        if present := (unsettled["sign"] != "").sum():
            yield f"At {present:,} of the open sites an effect is present, but its size is not settled."


def _which_subspace(rows: pd.DataFrame) -> Iterator[str]:
    """Only at sites that may be used, since a share of next to nothing would mislead."""
    of_whole = rows.groupby(PLACE)["verdict"].transform("first")
    shared = rows[(of_whole != Use.UNUSED) & (rows["subspace"] != WHOLE)].dropna(subset="share")
    if shared.empty:
        yield "No subspace is shown to matter, since no whole vector has a clear, sizeable effect."
    else:
        yield "A subspace is some directions of a site's vector, which are patched alone."
    for name, own in list(shared.groupby("subspace", sort=False))[:NAMED]:
        (used, unused, _), name = _by_verdict(own), brief(str(name))
        sites = f"{counted(len(own), 'site')} where the whole vector has a clear effect"
        if len(used):
            low, high = (percent(x) for x in (used["share"].min(), used["share"].max()))
            yield f"The subspace “{name}” is used at {len(used):,} of {sites}."
            yield (
                f"There it carries {low if low == high else f'{low} to {high}'} of that effect, and "
                f"random subspaces carry {percent(used['random_share'].mean())}."
            )
        elif len(unused):
            yield f"The subspace “{name}” carries little or none at {len(unused):,} of {sites}."
        else:
            yield f"The subspace “{name}” is not settled at the {sites}."


def _doubt(effects: pd.DataFrame) -> Iterator[str]:
    """The gravest that applies."""
    rows = first_dataset(effects)
    settled = effects[effects["verdict"] != Use.INCONCLUSIVE]
    split = settled.groupby([*PLACE, "subspace"])["verdict"].nunique().gt(1).sum()
    if len(beyond := rows[rows["share_low"] > 1 + SHARE_MARGIN]):
        yield (
            f"In {_place(beyond.iloc[0])}, a subspace does more than the whole vector, so the patch "
            "has found a route that the model does not take."
        )
    elif split:
        yield (
            f"These results pool datasets that disagree in {counted(split, 'verdict')}. The evidence "
            "below gives each dataset's own."
        )


def answer(effects: pd.DataFrame, margin: float) -> list[Iterable[str]]:
    pooled = first_dataset(effects)
    found: list[str] = []
    details: list[Iterable[str]] = []
    for direction, rows in pooled.groupby("direction", sort=False):
        whole = rows[rows["subspace"] == WHOLE]
        if direction == DIFFERENCE:
            differ = f"{(rows['sign'] != '').sum():,} of {counted(len(rows), 'site')}"
            details.append([f"The two directions clearly differ at {differ}."])
            continue
        under = f" under {direction}" * (set(pooled["direction"]) != {NOISING})
        found += _where_used(whole, under)
        if len(whole) < len(rows):
            details.append(
                [f"These subspaces were patched{under}." * bool(under), *_which_subspace(rows)]
            )
        details.append(_the_rest(whole, margin, under))
    return [found, _terms(pooled, margin), *details, _doubt(effects)]
