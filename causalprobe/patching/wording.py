"""What `patch` found, in plain sentences, from the rows of effects.csv."""

from collections.abc import Iterator

import pandas as pd

from causalprobe.patching.settings import WHOLE
from causalprobe.patching.verdicts import SHARE_MARGIN, Use
from causalprobe.reporting.blocks import number
from causalprobe.reporting.phrases import counted, listed
from causalprobe.settings import ANSWER, EVERY_TOKEN

NAMED = 4  # the most regions, heads, neurons or subspaces that one sentence names
SITE = ["layer", "region", "index"]
_PLACES = {ANSWER: "the position of the prediction", EVERY_TOKEN: "every token at once"}


def first_dataset(effects: pd.DataFrame) -> pd.DataFrame:
    """The pooled rows, if there are several datasets."""
    return effects[effects["dataset"] == effects["dataset"].iloc[0]]


def largest_first(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sort_values("effect", key=abs, ascending=False, kind="stable")


def _layers(rows: pd.DataFrame) -> str:
    """As in `layers 0–4 and 7`."""
    numbers = rows["layer"].drop_duplicates().sort_values()
    runs = numbers.groupby((numbers.diff() != 1).cumsum()).agg(["min", "max"]).to_numpy()
    spans = listed(str(low) if low == high else f"{low}–{high}" for low, high in runs)
    return f"layer{'s' if len(numbers) > 1 else ''} {spans}"


def _place(region: str) -> str:
    return _PLACES.get(region, f"“{region}”")


def _some(names: list[str]) -> str:
    more = [f"{len(names) - NAMED:,} more"] if len(names) > NAMED else []
    return listed(names[:NAMED] + more)


def _where(rows: pd.DataFrame) -> str:
    by_region = rows.groupby("region", sort=False)
    return _some([f"{_place(str(region))} ({_layers(own)})" for region, own in by_region])


def _percent(shares: pd.Series) -> str:
    low, high = (f"{round(100 * x)}%".replace("-", "−") for x in (shares.min(), shares.max()))
    return low if low == high else f"{low} to {high}"


def _by_verdict(rows: pd.DataFrame) -> list[pd.DataFrame]:
    return [rows[rows["verdict"] == verdict] for verdict in Use]


def _sites(rows: pd.DataFrame) -> str:
    if rows["index"].isna().all():
        return _where(rows)
    return _some(
        [
            f"{row['component'].removesuffix('s')} {row['index']} of layer {row['layer']} at "
            f"{_place(row['region'])} (effect {number(row['effect'])})"
            for row in largest_first(rows).to_dict("records")
        ]
    )


def _where_used(whole: pd.DataFrame) -> str:
    used, _, unsettled = _by_verdict(whole)
    against = used["effect"] * used["total"] < 0
    clauses = []
    if not against.all():
        clauses.append(f"uses what differs between base and donor at {_sites(used[~against])}")
    if against.any():
        clauses.append(f"is pushed the other way at {_sites(used[against])}")
    if clauses:
        return f"The model {', and '.join(clauses)}."
    if len(unsettled):
        return "No site is shown to be used."
    return "The model makes little or no use of any one site that was patched."


def _how_large(whole: pd.DataFrame, margin: float) -> str:
    widest = whole.loc[whole["items"].idxmax()]
    total = (
        f"Over {counted(widest['items'], 'item')}, the donor's whole sentence moves the logit "
        f"difference by {number(widest['total'])}"
    )
    used, unused, unsettled = _by_verdict(whole)
    if len(unsettled):
        mostly = "" if unsettled["reason"].nunique() == 1 else "mostly "
        why = f"{mostly}because {unsettled['reason'].mode()[0]}"
        if len(unsettled) == len(whole):
            return f"{total}, and no site is settled, {why}."
    rest = f", and not settled at {len(unsettled):,}, {why}" if len(unsettled) else ""
    return (
        f"{total}; a patch's effect is clearly beyond {100 * margin:g}% of that at {len(used):,} of "
        f"{counted(len(whole), 'site')}, clearly within it at {len(unused):,}{rest}."
    )


def _carries(rows: pd.DataFrame) -> list[str]:
    """A clause for each verdict that one subspace has, the firmest first."""
    used, unused, unsettled = _by_verdict(rows)
    clauses = []
    if len(used):
        clauses.append(
            f"carries {_percent(used['share'])} at {_where(used)}, against "
            f"{_percent(used['random_share'])} for random subspaces"
        )
    if len(unused):
        clauses.append(f"carries little or none at {_where(unused)}")
    if len(unsettled):
        clauses.append(
            f"is not settled at {_where(unsettled)}, with {_percent(unsettled['share'])} against "
            f"{_percent(unsettled['random_share'])} for random subspaces"
        )
    return clauses


def _firmest(rows: pd.DataFrame) -> str:
    """With a count of the other sites, so that the best one does not stand for all."""
    used, unused, _ = _by_verdict(rows)
    clause, others = _carries(rows)[0], len(rows) - (len(used) or len(unused) or len(rows))
    if not others:
        return clause
    rest = "but is not shown to be used" if len(used) else "and is not settled"
    return f"{clause}, {rest} at {counted(others, 'other site')}"


def _shared(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["subspace"] != WHOLE].dropna(subset="share")


def _which_subspace(rows: pd.DataFrame) -> str:
    """Only at sites that may be used, since a share of next to nothing would mislead."""
    of_whole = rows.groupby(SITE, dropna=False)["verdict"].transform("first")
    subspaces = _shared(rows[of_whole != Use.UNUSED]).groupby("subspace", sort=False)
    clauses = [f"“{name}” {_firmest(own)}" for name, own in subspaces]
    if not clauses:
        return "No subspace is shown to matter, since no whole vector has a clear, sizeable effect."
    return f"Of the whole vector's effect, the subspace {'; '.join(clauses[:NAMED])}."


def _coverage(whole: pd.DataFrame) -> Iterator[str]:
    widest = whole.loc[whole["items"].idxmax()]
    held = f" and hold fixed {widest['held_fixed']}" if widest["held_fixed"] else ""
    if widest["covers"]:
        yield f"The intervals generalise over {widest['covers']}{held}."


def _doubt(effects: pd.DataFrame) -> Iterator[str]:
    """The gravest that applies."""
    rows = first_dataset(effects)
    settled = effects[effects["verdict"] != Use.INCONCLUSIVE]
    split = settled.groupby([*SITE, "subspace"], dropna=False)["verdict"].nunique().gt(1).sum()
    if len(beyond := rows[rows["share_low"] > 1 + SHARE_MARGIN]):
        yield (
            f"At {_where(beyond)} a subspace does more than the whole vector, so the patch has "
            "found a route that the model does not take."
        )
    elif split:
        yield (
            f"These results pool datasets that disagree in {counted(split, 'verdict')}; the report "
            "gives each dataset's own."
        )
    elif (rows["verdict"] == Use.UNUSED).any():
        yield "A site with little effect alone may still matter together with others."


def answer(effects: pd.DataFrame, margin: float) -> list[str]:
    """At most five sentences: where, how large, which subspace, over what, and the main doubt."""
    rows = first_dataset(effects)
    whole = rows[rows["subspace"] == WHOLE]
    subspaces = [_which_subspace(rows)] if len(whole) < len(rows) else []
    found = [_where_used(whole), _how_large(whole, margin), *subspaces]
    return [*found, *_coverage(whole), *_doubt(effects)]


def details(rows: pd.DataFrame, margin: float) -> Iterator[str]:
    """For one dataset, with every verdict of every subspace."""
    whole = rows[rows["subspace"] == WHOLE]
    yield from (_where_used(whole), _how_large(whole, margin))
    for (name, _), own in _shared(rows).groupby(["subspace", "region"], sort=False):
        yield f"Of the whole vector's effect, “{name}” {'; it '.join(_carries(own))}."
    yield from _coverage(whole)
