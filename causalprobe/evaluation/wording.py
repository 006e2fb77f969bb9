"""What `evaluate` says beside its tables."""

from collections.abc import Collection, Iterator

import pandas as pd

from causalprobe.evaluation.comparisons import CLEAN
from causalprobe.reporting.phrases import counted, model_named
from causalprobe.settings import POOLED

MANY = 0.1  # the share of dropped pairs at which the other score is worth a mention
EFFECTS = {
    "sd": "Paired change in error (sd)",
    "margin": "Paired change in margin, in nats (a family of its own)",
}
METRICS = (
    "sd is 1 where the wrong sentence is preferred. The others need a verb: over a list of verbs, "
    "prob is the wrong form's share of the probability, pmv is 1 where that is above a half, and "
    "evv is 1 where most verbs prefer the wrong form."
)
_SCORES = {
    "word": "Each pair is scored at its one differing word.",
    "sentence": "Each pair is scored on all its tokens, and a suite's item by its formulas.",
}


def methods(errors: pd.DataFrame) -> Iterator[str]:
    for row in errors.query("metric == 'sd'").drop_duplicates("model").to_dict("records"):
        model = model_named(row | {"name": row["model"]}) if "precision" in row else row["model"]
        yield f"{model} scored {row['scored']:,} of {counted(row['scored'] + row['unscored'], 'pair')}."
        if row["start_token"]:
            yield f"It was given the start token {row['start_token']}; --no-start-token omits it."
    yield _SCORES[errors["score"].iloc[0]]
    kinds = errors["interval"].str.replace(r" \(\d+\)", "", regex=True)
    yield f"The error rates' 95% intervals were: {'; '.join(filter(None, kinds.unique())) or 'none'}."


def first_interval(errors: pd.DataFrame) -> Iterator[str]:
    for kind in filter(None, errors["interval"][:1]):
        if factors := kind.partition("clustered by ")[2]:
            yield f"The first interval generalises over {factors}, and holds all else fixed."
        else:
            yield "The first interval takes the pairs as independent, and is too narrow if they are not."


def bare_sentences(bare: int, pairs: int, as_is: bool) -> Iterator[str]:
    share = f"{bare:,} of {counted(pairs, 'pair')}"
    if bare and as_is:
        yield (
            f"A capital or a full stop is missing in {share}, which can move the error a long way. "
            "They are scored as written; --as-sentences adds both."
        )
    elif bare:
        yield f"A capital or a full stop was added to {share}."


def dropped_pairs(errors: pd.DataFrame) -> Iterator[str]:
    pooled = errors[(errors["condition"] == POOLED) & (errors["metric"] == "sd")]
    clean = pooled[(pooled["perturbation"] == CLEAN) & (pooled["score"] == "word")]
    for model, scored, unscored in clean[["model", "scored", "unscored"]].to_numpy():
        if unscored >= MANY * (scored + unscored):
            yield (
                f"--score word leaves out {unscored:,} of {counted(scored + unscored, 'pair')} for "
                f"{model}, and the rest need not be typical. --score sentence takes words of "
                "several tokens, pairs that differ in several words, and any suite's formulas."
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
