"""What `evaluate` says beside its tables."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pandas as pd

from causalprobe.evaluation import CLEAN
from causalprobe.evaluation.items.pairs import MinimalPair, as_sentences
from causalprobe.inference.families import DIRECTED
from causalprobe.reporting.blocks import with_ends
from causalprobe.reporting.family import largest_first, unsettled
from causalprobe.reporting.phrases import brief, counted, model_named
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
SPLIT_ITEMS = (
    "Under --score word each comparison of a suite counts alone. SyntaxGym's accuracy, for "
    "which all of an item's must hold, needs --score sentence."
)
_SCORES = {
    "word": "Each pair is scored at its one differing word.",
    "sentence": "Each pair is scored on all its tokens, and a suite's item by its formulas.",
}


def _rate(row: Any) -> str:
    pairs = f" of {counted(row.scored, 'pair')}"
    return with_ends(100 * row.error, 100 * row.ci_low, 100 * row.ci_high, unit="%", after=pairs)


def _changes(rows: pd.DataFrame) -> Iterator[str]:
    clear = largest_first(rows[rows["verdict"].isin(DIRECTED)])
    tested = counted(len(rows), "paired comparison")
    if clear.empty:
        yield f"The error is not shown to change in {tested}."
    else:
        row = clear.iloc[0]
        is_clean = row["perturbation"] == CLEAN
        what = f"against {brief(row['against'])}" if is_clean else f"with {row['perturbation']}"
        size = with_ends(*100 * row[["estimate", "ci_low", "ci_high"]], after=" percentage points")
        if len(rows) > 1:
            yield f"The error clearly changes in {len(clear)} of {tested}."
        how = "It changes most" if len(rows) > 1 else "The error clearly changes"
        yield f"{how} for {brief(row['model'])} {what}, by {size}."
    yield from unsettled(rows)


def _context(errors: pd.DataFrame, conditions: pd.DataFrame) -> Iterator[str]:
    yield "A pair is a right sentence and a wrong one that differs from it a little."
    if conditions["error"].nunique() > 1:
        worst = conditions.loc[conditions["error"].idxmax()]
        condition = brief(worst.condition)
        yield f"{brief(worst.model)} errs most in the condition “{condition}”, on {_rate(worst)}."
    most = errors.loc[errors.query("metric == 'sd'")["unscored"].idxmax()]
    if most.unscored:
        lost = counted(most.unscored, "pair")
        yield f"{brief(most.model)} could not score {lost}, and the rest need not be typical."


def answer(
    errors: pd.DataFrame, clean: pd.DataFrame, tests: pd.DataFrame
) -> Iterator[Iterable[str]]:
    """`clean` has the rates of `sd` on the pairs as given, where any was scored."""
    if not (rows := list(clean[clean["condition"] == POOLED].itertuples())):
        yield ["No pair could be scored. The table below gives the reasons."]
        return
    if len(rows) > 2:
        yield [f"Of {len(rows)} models, these two err least and most."]
        rows = sorted(rows, key=lambda row: row.error)[:: len(rows) - 1]
    yield [f"{brief(row.model)} prefers the wrong sentence on {_rate(row)}." for row in rows]
    of_first = clean[clean["model"] == rows[0].model]
    yield _context(errors, of_first[of_first["condition"] != POOLED])
    if len(tests):
        yield _changes(tests[tests["outcome"] == "sd"])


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


def bare_sentences(pairs: Sequence[MinimalPair], as_is: bool) -> Iterator[str]:
    bare = sum(pair != as_sentences(pair) for pair in pairs)
    share = f"{bare:,} of {counted(len(pairs), 'pair')}"
    if bare and as_is:
        yield (
            f"A capital or a full stop is missing in {share}, which can move the error a long way. "
            "They are scored as written; --as-sentences adds both."
        )
    elif bare:
        yield f"A capital or a full stop was added to {share}."


def warnings(errors: pd.DataFrame) -> Iterator[str]:
    pooled = errors[(errors["condition"] == POOLED) & (errors["metric"] == "sd")]
    clean = pooled[(pooled["perturbation"] == CLEAN) & (pooled["score"] == "word")]
    for model, scored, unscored in clean[["model", "scored", "unscored"]].to_numpy():
        if unscored >= MANY * (scored + unscored):
            yield (
                f"--score word leaves out {unscored:,} of {counted(scored + unscored, 'pair')} for "
                f"{model}, and the rest need not be typical. --score sentence takes words of "
                "several tokens, pairs that differ in several words, and any suite's formulas."
            )
    if names := [name for name in ("shuffle", "truncate") if name in set(errors["perturbation"])]:
        yield (
            f"After {' or '.join(names)}, the words that made a sentence the right one may be moved "
            "or gone. A rise in error then shows that the model uses them, and is no fault."
        )
