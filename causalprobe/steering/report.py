"""The report of `steer`: the answer in plain sentences, the dose curve, and the table."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from causalprobe.files.results import Columns
from causalprobe.inference.estimates import LEVEL
from causalprobe.inference.families import DIRECTED
from causalprobe.reporting import blocks
from causalprobe.reporting.blocks import Block, Picture, Table, Text, number
from causalprobe.reporting.phrases import counted, listed, scope_sentences
from causalprobe.reporting.stored import EveryRecord, Record, ResultFiles, example_table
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


def _answer(rows: pd.DataFrame, record: Record) -> Iterator[str]:
    kind = "made from the same pairs, flipped at random" if record["pairs"] else "of its norm"
    rivals = f"{record['draws']:,} random vectors {kind}"
    clear = rows[rows["verdict"].isin(DIRECTED)]
    if len(clear):
        yield f"In {len(clear)} of {counted(len(rows), 'test')}, the vector stands out among {rivals}."
    else:
        yield f"The vector is not shown to do more than any other of {rivals}."
    row = (clear if len(clear) else rows).sort_values("effect", key=abs, ascending=False).iloc[0]
    x = {name: number(value) for name, value in row.items() if isinstance(value, float)}
    yield (
        f"Its largest {'clear ' * bool(len(clear))}effect on the logit difference is {x['effect']} "
        f"(95% interval {x['ci_low']} to {x['ci_high']}), at {row['site']} and a dose of "
        f"{_dose(row['dose'])}. Those references give {x['random_low']} to {x['random_high']}."
    )
    yield (
        f"There, {row['reversed']:.0%} of items go the other way. The damage to the other tokens is "
        f"{x['damage']} nats, against {x['isotropic_damage']} for random directions of its norm."
    )
    if not record["pairs"]:
        yield "Isotropic directions are a weak rival: an unrelated one that the model uses may win too."
    elif weak := (clear["p_isotropic"] > LEVEL).sum():
        yield f"In {weak} of those tests, random directions of its norm do as much: it may win by length."
    yield from scope_sentences(row)


def _method(record: Record) -> str:
    source = f"mean difference of {record['pairs']:,} pairs" if record["pairs"] else "given vector"
    return (
        f"The dose times the {source} was added at {listed(record['regions'])}, in "
        f"{record['model']['name']} ({record['model']['precision']}). The effect is the rise of "
        "log p(answer) − log p(wrong). The damage is KL(clean ‖ steered) of the next token, without "
        "the answers' first tokens. A direction needs a paired test against the references' mean, "
        "with Bonferroni's correction, and a rank test against each one's largest standardised effect."
    )


def _cells(rows: pd.DataFrame) -> pd.DataFrame:
    cells = pd.DataFrame({"Site": rows["site"], "Dose": rows["dose"].map(_dose)})
    cells["Effect [95%]"] = blocks.intervals(rows, "effect")
    cells["References"] = rows["random_low"].map(number) + " to " + rows["random_high"].map(number)
    cells["Rank p"] = blocks.p_values(rows["p_random"])
    cells["Reversed"] = rows["reversed"].map("{:.0%}".format)
    return cells.assign(Damage=rows["damage"].map(number), Verdict=rows["verdict"])


def _document(table: pd.DataFrame, record: Record) -> list[Block]:
    from causalprobe.steering.figures import doses  # matplotlib is slow to import

    pooled = table[(table["dataset"] == table["dataset"].iloc[0]) & (table["dose"] != 0)]
    curve = Picture("doses", CAPTION, partial(doses, pooled, is_contrast=record["pairs"] > 0))
    every = _cells(table).assign(Dataset=table["dataset"], Reason=table["reason"])
    return blocks.page(
        _answer(pooled, record),
        record["warnings"],
        [curve, Table("Each dose", _cells(pooled), name="steering"), *example_table(record)],
        blocks.section("Evidence", [Table("Every test", every)]),
        blocks.section("Method", [Text(_method(record), name="methods")]),
    )


_TEXTS = ("site", "verdict", "reason", "covers", "held_fixed", "in_each")
_KINDS = Columns(["dataset"], _TEXTS, [name for name in COLUMNS[1:] if name not in _TEXTS])
_OTHERS = ("levels.csv", "vectors.csv")
FILES = ResultFiles(
    "steering", 1, _KINDS, _SteeringRecord, "Steering in", _document, ["doses"], _OTHERS
)
render = FILES.render
