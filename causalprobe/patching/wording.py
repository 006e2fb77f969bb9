"""What `patch` found, in plain sentences, from the rows of effects.csv."""

from collections.abc import Iterator

import pandas as pd

from causalprobe.patching.settings import DIFFERENCE, WHOLE
from causalprobe.patching.verdicts import SHARE_MARGIN, Use
from causalprobe.reporting.blocks import number, rounded
from causalprobe.reporting.phrases import counted, percent, scope_sentences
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
    return f"{row['site']}, at {_REGIONS.get(region, f'“{region}”')}"


def _by_verdict(rows: pd.DataFrame) -> list[pd.DataFrame]:
    return [rows[rows["verdict"] == verdict] for verdict in Use]


def _where_used(whole: pd.DataFrame, margin: float) -> Iterator[str]:
    used, unused, unsettled = _by_verdict(whole)
    sites, share = counted(len(whole), "site"), f"{100 * margin:g}% of the whole prompt's effect"
    if len(used):
        yield f"The model uses {len(used):,} of {sites}. A used site clearly has over {share}."
    elif len(unsettled):
        yield f"Among {sites}, none is shown to have over {share}."
    else:
        yield f"No site is used: each clearly has under {share}."
    top = largest_first(used if len(used) else whole).iloc[0]
    value, low, high = rounded(*top[["effect", "ci_low", "ci_high"]])
    interval = "" if pd.isna(top["ci_low"]) else f" (95% interval {low} to {high})"
    yield f"The largest effect{' among them' * bool(len(used))} is {value}{interval}, from {_place(top)}."
    yield (
        f"Changing the whole prompt has an effect of {number(top['total'])} on the logit difference, "
        f"over {counted(top['items'], 'item')}."
    )
    if against := (used["effect"] * used["total"] < 0).sum():
        yield f"At {against:,} of the used sites, the patch pushes the other way."
    if present := (unsettled["sign"] != "").sum():
        yield f"At {counted(present, 'site')}, an effect is present but its size is not settled."
    if len(unsettled) == len(whole) and not present:
        mostly = "" if unsettled["reason"].nunique() == 1 else "mostly "
        yield f"No site is settled, {mostly}because {unsettled['reason'].mode()[0]}."
    if len(unused) and len(unused) < len(whole):
        yield f"At {counted(len(unused), 'site')}, the effect is clearly smaller than that margin."


def _which_subspace(rows: pd.DataFrame) -> Iterator[str]:
    """Only at sites that may be used, since a share of next to nothing would mislead."""
    of_whole = rows.groupby(PLACE)["verdict"].transform("first")
    shared = rows[(of_whole != Use.UNUSED) & (rows["subspace"] != WHOLE)].dropna(subset="share")
    if shared.empty:
        yield "No subspace is shown to matter, since no whole vector has a clear, sizeable effect."
    for name, own in list(shared.groupby("subspace", sort=False))[:NAMED]:
        used, unused, _ = _by_verdict(own)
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
            f"These results pool datasets that disagree in {counted(split, 'verdict')}; the report "
            "gives each dataset's own."
        )
    elif (rows["verdict"] == Use.UNUSED).any():
        yield "A site with little effect alone may still matter together with others."


def answer(effects: pd.DataFrame, margin: float) -> Iterator[str]:
    pooled = first_dataset(effects)
    directions = pooled.groupby("direction", sort=False)
    for direction, rows in directions:
        whole = rows[rows["subspace"] == WHOLE]
        if direction == DIFFERENCE:
            differ = (rows["sign"] != "").sum()
            yield f"The two directions clearly differ at {differ:,} of {counted(len(rows), 'site')}."
            continue
        first, *rest = _where_used(whole, margin)
        is_named = len(directions) > 1 or direction != "noising"
        yield f"In {direction}, {first[0].lower()}{first[1:]}" if is_named else first
        yield from rest
        if len(whole) < len(rows):
            yield from _which_subspace(rows)
    yield from scope_sentences(pooled.loc[pooled["items"].idxmax()].to_dict())
    yield from _doubt(effects)
