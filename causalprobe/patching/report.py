"""The report of `patch`: the answer, one figure, and the evidence folded."""

from collections.abc import Iterator
from functools import partial

import pandas as pd
from pydantic import FiniteFloat

from causalprobe.patching.settings import DENOISING, OUTPUT, WHOLE
from causalprobe.patching.stored import EFFECTS_COLUMNS, EFFECTS_VERSION, PatchSettings, upgraded
from causalprobe.patching.verdicts import SHARE_MARGIN
from causalprobe.patching.wording import answer, first_dataset, largest_first
from causalprobe.reporting.blocks import (
    Block,
    Picture,
    Table,
    Text,
    intervals,
    number,
    p_values,
    page,
    section,
)
from causalprobe.reporting.phrases import listed
from causalprobe.reporting.stored import EveryRecord, Record, ResultFiles, example_table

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
    return cells.assign(Sign=rows["sign"], Verdict=rows["verdict"])


def _largest(effects: pd.DataFrame) -> Table:
    """Those with a sign, if any has one."""
    pooled = first_dataset(effects)
    signed = pooled[pooled["sign"] != ""]
    rows, kind = (signed, "effects with a sign") if len(signed) else (pooled, "effects")
    caption = f"The {SHOWN} largest of {len(rows):,} {kind}" if len(rows) > SHOWN else f"The {kind}"
    return Table(caption, _cells(largest_first(rows).head(SHOWN), pooled), name="effects")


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
        f"In each clean prompt, {what} at a "
        f"region's {tokens} was replaced by {source}, in {model['name']} "
        f"({model['precision']}). The effect of this noising is the fall of the logit difference, "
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
        "The intervals are Bonferroni's over every row. An unused site may still hold information "
        "that both prompts share, or that another site repeats."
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
    drawn = list(pictures(effects))
    every = Table(
        "Every effect", _cells(effects, effects).assign(Reason=effects["reason"]), folded=True
    )
    method = Text(" ".join(_method(effects, record)), name="methods")
    return page(
        answer(effects, record["margin"]),
        record["warnings"],
        [*drawn[:1], _largest(effects), *example_table(record)],
        section("Evidence", [*drawn[1:], every]),
        section("Method", [method]),
    )


EFFECTS = ResultFiles(
    "effects",
    EFFECTS_VERSION,
    EFFECTS_COLUMNS,
    _EffectsRecord,
    "Activation patching in",
    _document,
    pictures=("map", "shares", "attention"),
)
render = EFFECTS.render
