"""The report of `steer`: the answer in plain sentences, the dose curve, and the table."""

import math
from collections.abc import Iterable, Iterator
from functools import partial

import pandas as pd

from causalprobe.files.results import Columns
from causalprobe.inference.deciding import times_the_data
from causalprobe.inference.estimates import LEVEL
from causalprobe.inference.families import DIRECTED
from causalprobe.reporting import blocks
from causalprobe.reporting.blocks import Block, Picture, Table, number
from causalprobe.reporting.family import scope, why_open
from causalprobe.reporting.phrases import counted, listed, model_named
from causalprobe.reporting.stored import EveryRecord, Record, ResultFiles, example_table, method
from causalprobe.steering.analysis import COLUMNS

CAPTION = (
    "Above: the effect with its 95% interval, over the middle 95% of the references. Beneath: the "
    "damage, with the references' mean dashed. Of many sites, the six with most effect are shown."
)


class _SteeringRecord(EveryRecord):
    pairs: int  # 0 for a given vector
    draws: int
    regions: list[str]


def _dose(dose: float) -> str:
    return f"{dose:g}".replace("-", "−")


def _data_needed(rows: pd.DataFrame, tests: int) -> list[float]:
    """Roughly, since the test is of the effect less the references' mean, which is not stored."""
    return [
        times_the_data(x.effect, x.ci_low, x.ci_high, [(x.random_low + x.random_high) / 2], tests)
        if x.reason.startswith("across the items") and not x.in_each
        else math.nan
        for x in rows.itertuples()
    ]


def _answer(rows: pd.DataFrame, record: Record) -> Iterator[Iterable[str]]:
    if rows["effect"].isna().all():
        yield ["No effect was measured, as the model's output is not finite. Try smaller doses."]
        return
    rivals, clear = f"{record['draws']:,} random vectors", rows[rows["verdict"].isin(DIRECTED)]
    row = (clear if len(clear) else rows).sort_values("effect", key=abs, ascending=False).iloc[0]
    size = blocks.with_ends(*row[["effect", "ci_low", "ci_high"]])
    yield [
        f"In {len(clear)} of {counted(len(rows), 'test')}, the vector stands out among {rivals}."
        if len(clear)
        else f"The vector is not shown to do more than {rivals}.",
        f"Its largest {'clear ' * bool(len(clear))}effect is {size}, at {row['site']} and a dose "
        f"of {_dose(row['dose'])}.",
    ]
    kind = "come from the same pairs, flipped at random" if record["pairs"] else "have its norm"
    yield [
        "Each test adds the vector, times a dose, to one of the model's activations.",
        "The effect is the rise of the logit difference, log p(answer) − log p(wrong).",
        f"The random vectors are its references. They {kind}.",
    ]
    x = {name: number(value) for name, value in row.items() if isinstance(value, float)}
    yield [
        f"At that site and dose, the references give {x['random_low']} to {x['random_high']}.",
        f"There, {row['reversed']:.0%} of items go the other way.",
        f"The damage to the other tokens' probabilities is {x['damage']} nats.",
        f"Random directions of the same norm do {x['isotropic_damage']}.",
    ]
    if not record["pairs"]:
        yield ["Random directions are a weak rival. Any other that the model uses may win too."]
    elif weak := ((rows["p_random"] <= LEVEL) & (rows["p_isotropic"] > LEVEL)).sum():
        yield [f"In {counted(weak, 'test')} it beats its flips, but not directions of its norm."]
    if len(unsettled := rows[blocks.is_open(rows)]):
        count = f"The verdict is open in {counted(len(unsettled), 'test')}."
        yield [count, *why_open(unsettled, list(unsettled["needs"]))]


def _method(rows: pd.DataFrame, record: Record) -> Iterator[str]:
    source = f"mean difference of {record['pairs']:,} pairs" if record["pairs"] else "given vector"
    yield (
        f"The dose times the {source} was added at {listed(record['regions'])}, in "
        f"{model_named(record['model'])}, on {counted(rows['items'].max(), 'item')}. The effect is the "
        "rise of log p(answer) − log p(wrong). The damage is KL(clean ‖ steered) of the next token, "
        "without the answers' first tokens. A direction needs a paired test against the mean of "
        f"{record['draws']:,} references, with Bonferroni's correction, and a rank test against each "
        "one's largest standardised effect."
    )


def _cells(rows: pd.DataFrame) -> pd.DataFrame:
    cells = pd.DataFrame({"Site": rows["site"], "Dose": rows["dose"].map(_dose)})
    cells["Effect [95%]"] = blocks.intervals(rows, "effect")
    cells["References"] = rows["random_low"].map(number) + " to " + rows["random_high"].map(number)
    cells["Rank p"] = blocks.p_values(rows["p_random"])
    cells["Reversed"] = rows["reversed"].map("{:.0%}".format)
    return cells.assign(Damage=rows["damage"].map(number))


def _document(table: pd.DataFrame, record: Record) -> list[Block]:
    from causalprobe.steering.figures import doses  # matplotlib is slow to import

    pooled = table[(table["dataset"] == table["dataset"].iloc[0]) & (table["dose"] != 0)]
    curve = Picture("doses", CAPTION, partial(doses, pooled, is_contrast=record["pairs"] > 0))
    pooled = pooled.assign(needs=_data_needed(pooled, (table["dose"] != 0).sum()))
    main = _cells(pooled).assign(**blocks.verdicts(pooled, pooled["needs"]))
    words = table[["verdict", "dataset", "reason"]].rename(columns=str.capitalize)
    every = _cells(table).join(words).assign(**blocks.skew_risks(table))
    return blocks.page(
        _answer(pooled, record),
        record["warnings"],
        [curve, Table("Each dose", main, name="steering"), *scope(pooled), *example_table(record)],
        blocks.section("Evidence", [Table("Every test", every)]),
        method(_method(pooled, record), pooled, record),
    )


_TEXTS = ("site", "verdict", "reason", "covers", "held_fixed", "in_each", "skew_risk")
_KINDS = Columns(["dataset"], _TEXTS, [name for name in COLUMNS[1:] if name not in _TEXTS])
_OTHERS = ("levels.csv", "vectors.csv")
FILES = ResultFiles(
    "steering", 1, _KINDS, _SteeringRecord, "Steering in {model}", _document, ["doses"], _OTHERS
)
render = FILES.render
