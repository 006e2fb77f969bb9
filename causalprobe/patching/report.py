"""The report of `patch`: the answer, one figure, and the evidence folded."""

import math
from collections.abc import Iterator
from functools import partial

import pandas as pd
from pydantic import FiniteFloat

from causalprobe.patching.settings import DENOISING, DIFFERENCE, OUTPUT, WHOLE
from causalprobe.patching.stored import EFFECTS_COLUMNS, EFFECTS_VERSION, PatchSettings, upgraded
from causalprobe.patching.verdicts import SHARE_MARGIN, Use
from causalprobe.patching.wording import answer, data_needed, first_dataset, largest_first
from causalprobe.reporting.blocks import (
    Block,
    Picture,
    Table,
    intervals,
    number,
    p_values,
    page,
    section,
    skew_risks,
    verdicts,
)
from causalprobe.reporting.family import scope
from causalprobe.reporting.phrases import counted, listed, model_named, needs, ranges
from causalprobe.reporting.stored import EveryRecord, Record, ResultFiles, example_table, method

SHOWN = 12  # rows of the first table
_COMPONENTS = {
    "residual": "the residual stream",
    "attention": "the attention sublayer's output",
    "mlp": "the MLP's output",
    "heads": "a head's output",
    "neurons": "a neuron of the MLP",
    "queries": "a head's query",
    "keys": "a head's key",
    "values": "a head's value",
}


class _EffectsRecord(EveryRecord):
    patch: PatchSettings
    margin: FiniteFloat


def _cells(rows: pd.DataFrame, every: pd.DataFrame) -> pd.DataFrame:
    others = [name for name in ("dataset", "subspace", "direction") if every[name].nunique() > 1]
    cells = rows[["site", "region", *others]].rename(columns=str.capitalize)
    cells["Effect [95%]"] = intervals(rows, "effect")
    if (every["subspace"] != WHOLE).any():
        cells["Share [95%]"] = intervals(rows, "share", "share_low", "share_high")
        cells["Random"] = rows["random_share"].map(partial(number, digits=2))
    cells["Adjusted p"] = p_values(rows["p_adjusted"])
    return cells


def _largest(pooled: pd.DataFrame, margin: float) -> Table:
    """Whether or not they have a sign, since a large effect that is left open matters too."""
    caption = (
        f"The {SHOWN} largest of {len(pooled):,} effects" if len(pooled) > SHOWN else "The effects"
    )
    rows = largest_first(pooled).head(SHOWN)
    cells = _cells(rows, pooled).assign(**verdicts(rows, data_needed(rows, margin)))
    return Table(caption, cells, name="effects")


def _by_region(pooled: pd.DataFrame) -> list[Block]:
    """Where in the map the used sites lie."""
    whole = pooled[(pooled["subspace"] == WHOLE) & (pooled["direction"] != DIFFERENCE)]
    keys = ["region", *(name for name in ("component", "direction") if whole[name].nunique() > 1)]
    rows = []
    for labels, own in whole.groupby(keys, sort=False):
        if len(used := own[own["verdict"] == Use.USED]):
            top = largest_first(used).iloc[0]
            count = f"{len(used):,} of {len(own):,}"
            blocks = used["site"].str.extract(r"L(\d+)")[0]
            where = ["embed" * int(blocks.isna().any()), ranges(blocks.dropna().map(int), "L")]
            rows.append(
                (*labels, count, ", ".join(filter(None, where)), top["site"], number(top["effect"]))
            )
    titles = [*map(str.capitalize, keys), "Used sites", "Where", "Largest", "Its effect"]
    table = Table("Where the used sites lie", pd.DataFrame(rows, columns=titles), name="regions")
    return [table] if rows and len(whole) > SHOWN else []


def pictures(effects: pd.DataFrame) -> Iterator[Picture]:
    """The main one first."""
    from causalprobe.patching import figures  # matplotlib is slow to import

    if effects.loc[effects["subspace"] != WHOLE, "share"].notna().any():
        caption = "Each subspace's share, with 95% intervals, where the whole vector has an effect."
        yield Picture("shares", caption, partial(figures.shares, effects))
    caption = "The effect of patching each site. The marks are corrected for all rows of the table."
    yield Picture("map", caption, partial(figures.effect_map, effects))
    if effects["attention"].notna().any():
        caption = "Attention from the prediction to each region, in the prompt that is patched."
        yield Picture("attention", caption, partial(figures.attention, effects))


def _method(effects: pd.DataFrame, record: Record) -> Iterator[str]:
    settings, model = PatchSettings(**record["patch"]), record["model"]
    source = "the corrupted prompt's" if settings.mode == "swap" else "its mean over all prompts"
    what = " or ".join(_COMPONENTS[x] for x in effects["component"].unique())
    tokens = "last token" if settings.pieces == "last" else "tokens"
    yield (
        f"In each of {counted(effects['items'].max(), 'clean prompt')}, {what} at a "
        f"region's {tokens} was replaced by {source}, in {model_named(model)}. "
        "The effect of this noising is the fall of the logit difference, "
        "log p(answer) − log p(wrong). Blocks and heads count from 0."
    )
    if DENOISING in set(effects["direction"]):
        yield "Denoising puts the clean activation into the corrupted prompt, and measures the rise."
    if settings.window > 1:
        yield f"Each site is the middle of {settings.window} layers that were patched at once."
    if settings.to:
        receivers = "the output" if settings.to == [OUTPUT] else listed(settings.to)
        yield (
            f"Only the path to {receivers} was patched, as in Wang et al. (2022). Every other head "
            "was frozen, and MLPs and norms ran again."
        )
    if settings.passes > 1:
        yield "Every effect is that with a mismatched noun, less that with a matched noun."
    if settings.neurons:
        yield (
            "Neurons were chosen by gradient on one part of the items and tested on another, which "
            "shares no word or template with it, bar those held fixed."
        )
    yield (
        "A site has a sign if its simultaneous interval excludes 0. It is used if that lies beyond "
        f"{100 * record['margin']:g}% of the effect of the whole prompt, and unused if it lies within. "
        f"The intervals are Bonferroni's over {counted(len(effects), 'paired test')}, with a jackknife "
        "variance over the crossed factors. An unused site may still matter together with others, or "
        "hold information that both prompts share."
    )
    if settings.subspaces != [WHOLE]:
        yield (
            "A subspace's share is its part of the whole vector's effect, averaged over two orders: "
            f"patched alone, and after its complement. It is used if both are above {SHARE_MARGIN:g} "
            f"and above a random subspace's, and unused if both are within ±{SHARE_MARGIN:g}. A learned "
            "one is scored only on items whose words and template it never saw, bar those held fixed."
        )


def _document(effects: pd.DataFrame, record: Record) -> list[Block]:
    effects = upgraded(effects, record["format_version"])
    drawn, pooled, margin = list(pictures(effects)), first_dataset(effects), record["margin"]
    needed = ["" if math.isnan(x) else needs(x) for x in data_needed(effects, margin)]
    cells = _cells(effects, effects).assign(
        Sign=effects["sign"],
        Verdict=effects["verdict"],
        Reason=effects["reason"],
        Needs=needed,
        **skew_risks(effects),
    )
    fullest = pooled.sort_values("items", ascending=False, kind="stable")
    main = [*drawn[:1], _largest(pooled, margin), *scope(fullest), *_by_region(pooled)]
    return page(
        answer(effects, margin),
        record["warnings"],
        [*main, *example_table(record)],
        section("Evidence", [*drawn[1:], Table("Every effect", cells, folded=True)]),
        method(_method(effects, record), fullest, record),
    )


EFFECTS = ResultFiles(
    "effects",
    EFFECTS_VERSION,
    EFFECTS_COLUMNS,
    _EffectsRecord,
    "Activation patching in {model}",
    _document,
    pictures=("map", "shares", "attention"),
)
render = EFFECTS.render
