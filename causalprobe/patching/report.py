"""The report of `patch`: the answer, one figure, and the evidence folded."""

import filecmp
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from causalprobe.files.destination import Destination, discard
from causalprobe.inference.reasons import say_all
from causalprobe.patching.analysis import Effects
from causalprobe.patching.settings import WHOLE
from causalprobe.patching.stored import EFFECTS, EFFECTS_RECORD, StoredEffects, read_effects
from causalprobe.patching.verdicts import SHARE_MARGIN
from causalprobe.patching.wording import answer, details
from causalprobe.prompts.factors import PAIR
from causalprobe.reporting.blocks import (
    Block,
    Picture,
    Table,
    Text,
    intervals,
    number,
    page,
    section,
)
from causalprobe.reporting.phrases import coverage
from causalprobe.reporting.render import (
    our_reports,
    report_name,
    save_picture,
    write_document,
)

_COMPONENTS = {
    "residual": "the residual stream",
    "attention": "the attention sublayer's output",
    "mlp": "the MLP's output",
    "heads": "each head's output",
    "neurons": "single neurons of the MLP",
}
PICTURES = ("map.png", "shares.png", "attention.png")


def worded_effects(effects: Effects) -> pd.DataFrame:
    """effects.csv."""
    table = effects.table
    covered = [
        coverage((mean.levels or {PAIR: mean.n}) if mean.df > 0 else {}, fixed)
        for mean, fixed in zip(effects.means, effects.fixed, strict=True)
    ]
    words = {"verdict": table["verdict"].map(str), "reason": table["reason"].map(say_all)}
    return table.assign(**words).join(pd.DataFrame(covered))


def _in_words(effects: pd.DataFrame, margin: float) -> Table:
    datasets = effects.groupby("dataset", sort=False)
    rows = [(name, sentence) for name, own in datasets for sentence in details(own, margin)]
    cells = pd.DataFrame(rows, columns=["Dataset", "Finding"])
    return Table("Each dataset and subspace, in words", cells, folded=True)


def _table(caption: str, rows: pd.DataFrame) -> Table:
    names = [
        name
        for name in ("dataset", "layer", "region", "index", "subspace")
        if name in ("layer", "region") or rows[name].nunique() > 1
    ]
    cells = rows[names].astype(str).rename(columns=str.capitalize)
    cells["Effect [95%]"] = intervals(rows, "effect")
    if (rows["subspace"] != WHOLE).any():
        cells["Share [95%]"] = intervals(rows, "share", "share_low", "share_high")
        cells["Random"] = rows["random_share"].map(partial(number, digits=2))
    cells["Flipped"] = rows["flipped"].map("{:.0%}".format)
    cells["Verdict"] = rows["verdict"]
    return Table(caption, cells.assign(Reason=rows["reason"]), folded=True)


def pictures(effects: pd.DataFrame) -> Iterator[Picture]:
    """The main one first."""
    from causalprobe.patching import figures  # matplotlib is slow to import

    if effects.loc[effects["subspace"] != WHOLE, "share"].notna().any():
        caption = "Each subspace's share, with 95% intervals, where the whole vector has an effect."
        yield Picture("shares", caption, partial(figures.shares, effects))
    caption = "The effect of patching each site. The marks are corrected for all rows of the table."
    yield Picture("map", caption, partial(figures.effect_map, effects))
    if effects["attention"].notna().any():
        caption = "Attention from the prediction to each region, in the base sentence."
        yield Picture("attention", caption, partial(figures.attention, effects))


def _method(manifest: dict[str, Any], margin: float) -> Iterator[str]:
    settings, model = manifest["patch"], manifest["model"]
    source = "the donor's" if settings["mode"] == "swap" else "its mean over all bases and donors"
    tokens = "last token" if settings["pieces"] == "last" else "tokens"
    yield (
        f"In each base sentence, {_COMPONENTS[settings['component']]} at a region's {tokens} was "
        f"replaced by {source}, in {model['name']} ({model['precision']}). The effect is the rise of "
        "the logit difference, log p(donor's answer) − log p(base's answer). Layer n is the "
        "output of block n."
    )
    if settings["passes"] > 1:
        yield "Every effect is that with a mismatched noun, less that with a matched noun."
    if settings["neurons"]:
        yield (
            "Neurons were chosen by gradient on one part of the items and tested on another, which "
            "shares no word or template with it, bar those held fixed."
        )
    yield (
        f"A site is used if its simultaneous interval lies beyond {100 * margin:g}% of the effect of "
        "the donor's whole sentence, and unused if it lies within. The intervals are Bonferroni's over "
        "every row. An unused site "
        "may still hold information that base and donor share, or that another site repeats."
    )
    if settings["subspaces"] != [WHOLE]:
        yield (
            "A subspace's share is its part of the whole vector's effect, averaged over two orders: "
            f"patched alone, and after its complement. It is used if both are above {SHARE_MARGIN:g} "
            f"and above a random subspace's, and unused if both are within ±{SHARE_MARGIN:g}. A learned "
            "one is scored only on items whose words and template it never saw, bar those held fixed."
        )


def document(
    effects: pd.DataFrame, warnings: Iterable[str], manifest: dict[str, Any], margin: float
) -> list[Block]:
    drawn = list(pictures(effects))
    evidence: list[Block] = [
        *drawn[1:],
        _in_words(effects, margin),
        _table("Every effect", effects),
    ]
    method = Text(" ".join(_method(manifest, margin)), name="methods")
    return page(
        answer(effects, margin),
        list(warnings),
        drawn[:1],
        section("Evidence", evidence),
        section("Method", [method]),
    )


def _report_files(format: str) -> list[str]:
    return [*PICTURES, report_name(format)]


def result_files(format: str) -> list[str]:
    return [EFFECTS, EFFECTS_RECORD, *_report_files(format)]


def write_report(stored: StoredEffects, stage: Path, format: str) -> Path:
    for picture in pictures(stored.table):
        save_picture(picture, stage / f"{picture.name}.png")
    title = f"Activation patching in {stored.manifest['model']['name'].rsplit('/', 1)[-1]}"
    blocks = document(stored.table, stored.warnings, stored.manifest, stored.margin)
    return write_document(blocks, title, stage, format)


def render(folder: Path, to: Destination, format: str) -> None:
    """From the stored effects alone, without the samples or the model."""
    stored = read_effects(folder)
    to.check(_report_files(format))
    with to.staging() as stage:
        write_report(stored, stage, format)


def discard_outdated(to: Destination, stage: Path) -> None:
    """What was drawn from other effects, under another margin or other clusters."""
    if all(
        to.is_ours(name) and filecmp.cmp(to.folder / name, stage / name, shallow=False)
        for name in (EFFECTS, EFFECTS_RECORD)
    ):
        return
    for name in (*filter(to.is_ours, PICTURES), *our_reports(to)):
        if not (stage / name).exists():
            discard(stage, name)
