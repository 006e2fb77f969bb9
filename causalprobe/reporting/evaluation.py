"""`evaluate`'s results, as tables and sentences."""

import re
from collections.abc import Collection, Iterator, Sequence

import pandas as pd

from causalprobe.arms import POOLED
from causalprobe.reporting import family
from causalprobe.reporting.blocks import Block, Table, Text, intervals
from causalprobe.reporting.wording.phrases import counted
from causalprobe.store.schema import OUTCOMES
from causalprobe.study.pair_comparisons import CLEAN, COMPARISON, SCORING

MANY = 0.1  # the share of dropped pairs at which the other score is worth a mention
_EFFECTS = {
    "sd": "Paired change in error (sd)",
    "margin": "Paired change in margin, in nats (a family of its own)",
}
_SCORES = {
    "word": "Each pair is scored at its one differing word.",
    "sentence": "Each pair is scored on all its pieces, and a suite's item by its formulas.",
}


def _varying(table: pd.DataFrame, names: Sequence[str]) -> list[str]:
    return [name for name in names if table[name].nunique() > 1]


def _rates(caption: str, rates: pd.DataFrame, labels: Sequence[str]) -> Table:
    rows = rates[rates["metric"] == "sd"]
    cells = {name.capitalize(): rows[name].to_numpy() for name in labels}
    cells["Scored"] = rows["scored"].to_numpy()
    for metric in OUTCOMES:
        own = rates[rates["metric"] == metric]
        if metric == "sd" or own["scored"].any():
            cells[metric] = intervals(own, "error")
    return Table(caption, pd.DataFrame(cells))


def _reasons(pairs: pd.DataFrame) -> Iterator[Block]:
    general = pairs["reason"].str.replace(r" ['\"].*['\"] ", " ", regex=True)
    faulty = pairs.assign(general=general)[general != ""]
    labels = _varying(pairs, ["model"])
    rows = []
    for (*names, reason), own in faulty.groupby([*labels, "general"]):
        word = re.search(r" ['\"](.*)['\"] ", own["reason"].iloc[0])
        example = f" (such as {word[1]})" if word else ""
        rows.append((*names, own["pair"].nunique(), reason + example))
    if rows:
        cells = pd.DataFrame(rows, columns=[*map(str.capitalize, labels), "Pairs", "Reason"])
        yield Table("Pairs not fully scored", cells.sort_values("Pairs", ascending=False))


def error_blocks(
    errors: pd.DataFrame, breakdown: pd.DataFrame, pairs: pd.DataFrame
) -> Iterator[Block]:
    scorings = _varying(errors, SCORING)
    repeats = bool(scorings) and pairs["condition"].nunique() == 1
    shown = errors[errors["condition"] == POOLED] if repeats else errors
    yield _rates("Agreement error, with 95% intervals", shown, [*scorings, "condition"])
    clean = breakdown[breakdown["perturbation"] == CLEAN]
    for by, own in clean.groupby("by", sort=False):
        labels = [*_varying(own, ["model", "condition"]), by]
        yield _rates(f"By {by}", own.rename(columns={"level": by}), labels)
    kinds = pd.concat([errors["interval"], clean["interval"]]).astype(str)
    named = kinds.str.replace(r" \(\d+\)", "", regex=True).str.replace(
        ", (?!ign)", " × ", regex=True
    )
    yield Text(f"Intervals: {'; '.join(filter(None, named.unique())) or 'none'}.")
    yield Text(_SCORES[errors["score"].iloc[0]])
    for model, start in errors[["model", "start_token"]].drop_duplicates().to_numpy():
        if start:
            yield Text(f"{model} is given the start token {start}; --no-start-token omits it.")
    yield from _reasons(pairs)


def test_blocks(tests: pd.DataFrame) -> Iterator[Block]:
    for outcome, own in tests.groupby("outcome", sort=False):
        by = [name for name in COMPARISON if name == "against" or own[name].nunique() > 1]
        by = COMPARISON if by == ["against"] else by
        yield from family.blocks(own.assign(condition=""), by, _EFFECTS[outcome])


def changed_sentences(changed: int, pairs: int) -> Iterator[str]:
    if changed:
        yield (
            f"A capital or a full stop was added to {changed:,} of {counted(pairs, 'pair')}, which "
            "can move the error a long way; --as-is scores them as written."
        )


def dropped_pairs(errors: pd.DataFrame) -> Iterator[str]:
    pooled = errors[(errors["condition"] == POOLED) & (errors["metric"] == "sd")]
    clean = pooled[(pooled["perturbation"] == CLEAN) & (pooled["score"] == "word")]
    for model, scored, unscored in clean[["model", "scored", "unscored"]].to_numpy():
        if unscored >= MANY * (scored + unscored):
            yield (
                f"--score word leaves out {unscored:,} of {counted(scored + unscored, 'pair')} for "
                f"{model}, and the rest need not be typical. --score sentence takes words of "
                "several pieces, pairs that differ in several words, and any suite's formulas."
            )


def split_items(has_suites: bool, score: str) -> Iterator[str]:
    if has_suites and score == "word":
        yield (
            "Under --score word each comparison of a suite counts alone. SyntaxGym's accuracy, for "
            "which all of an item's must hold, needs --score sentence."
        )


def lost_cues(perturbations: Collection[str]) -> Iterator[str]:
    if names := [name for name in ("shuffle", "truncate") if name in perturbations]:
        yield (
            f"After {' or '.join(names)}, the words that made a sentence the right one may be moved "
            "or gone. A rise in error then shows that the model uses them, and is no fault."
        )


def untested(pairs: pd.DataFrame, tests: pd.DataFrame) -> Iterator[str]:
    models, changes = pairs["model"].nunique(), pairs["perturbation"].nunique() - 1
    wanted = models * changes + models * (models - 1) // 2
    if missing := wanted - int((tests["outcome"] == "sd").sum()):
        yield f"In {counted(missing, 'comparison')}, no pair was scored on both sides."


def held_fixed(tests: pd.DataFrame, names: Sequence[str]) -> pd.Series:
    """`held_fixed`, with the factors that were left out for their few levels."""
    return tests["held_fixed"].map(lambda own: ", ".join(filter(None, [own, *names])))
