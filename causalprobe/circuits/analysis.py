"""The four claims. Each is a ratio to R, the model's logit difference less the empty circuit's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from causalprobe.inference.claims import Claim, Shown
from causalprobe.inference.estimates import LEVEL
from causalprobe.inference.judging import Judge, interval_columns, ratio_of
from causalprobe.inference.reasons import Cause, Reason

ABLATIONS = ("swap", "mean")
SUFFICIENT, NECESSARY, NEEDED = 0.2, 0.8, 0.05  # their margins
Row = dict[str, Any]


class Why(Cause):
    RIVALLED = "too many random circuits come as close to the model"
    NO_TASK = "the model is not clearly above the empty circuit"
    AGREE = "both ablations agree"
    DIFFER = "it is {swap} under swap ablation and {mean} under mean ablation"
    OPPOSITE = "the two ablations give effects of opposite signs"


def _row(name: str, claim: Claim, judge: Judge, group: str = "") -> Row:
    row = interval_columns("estimate", ratio_of(judge.clusters, claim.top, claim.bottom), "ci")
    levels = list(judge.by_level(ratio_of, claim.top, claim.bottom))
    row |= {"claim": name, "group": group, "levels": levels}
    if not judge.on_average.positive(claim.bottom):
        return row | {"verdict": Shown.UNDECIDED, "reason": Reason(Why.NO_TASK)}
    verdict, (reason,) = judge.verdict(claim.verdict, Shown.UNDECIDED)
    return row | {"verdict": verdict, "reason": reason, "p_adjusted": claim.p_adjusted(judge)}


def _specific(errors: np.ndarray, R: np.ndarray, judge: Judge) -> Row:
    """`errors` are the circuit's and then each random one's, (1 + draws, items)."""
    means = np.array([judge.clusters.mean(error).value for error in errors])
    sizes = np.where(means < 0, -1, 1)[:, None] * errors
    own, chance = sizes[0], sizes[1:].mean(0)
    smaller = [chance - own, chance + own]  # with either sign, since a small error's is in doubt
    row = _row("specific", Claim(own - chance, R, "below 0", [smaller], [[own - chance]]), judge)
    p = float(np.mean(abs(means) <= abs(means[0])))  # ties count against the circuit
    if row["verdict"] == Shown.YES and p > LEVEL:
        row |= {"verdict": Shown.UNDECIDED, "reason": Reason(Why.RIVALLED)}
    rivals = [ratio_of(judge.clusters, R - error, R).value for error in errors[1:]]
    return row | {"p_adjusted": p, "rivals": rivals}


def judged(m: np.ndarray, groups: Sequence[str], judge: Judge, margin: float) -> Iterator[Row]:
    """From one ablation's logit differences, (arms, items), in the order of `circuit_arms`."""
    model, empty, circuit, knockout = m[:4]
    without, random = np.split(m[4:], [len(groups)])
    R = model - empty
    row = _row("sufficient", Claim.within(circuit - empty, R, 1, margin), judge)
    row |= interval_columns("prompt_error", ratio_of(judge.clusters, abs(circuit - model), R))
    means = zip(("m_model", "m_empty", "m_circuit"), m, strict=False)
    yield row | {name: judge.clusters.mean(y).value for name, y in means}
    yield _row("necessary", Claim.above(model - knockout, R, NECESSARY), judge)
    family = replace(judge, level=LEVEL / len(groups))
    for group, less in zip(groups, without, strict=True):
        yield _row("needed", Claim.beyond(circuit - less, R, NEEDED), family, group)
    yield _specific(model - np.vstack([circuit, random]), R, judge)


def under_both(swap: Row, mean: Row) -> Row:
    row = {"claim": swap["claim"], "group": swap["group"], "verdict": Shown.UNDECIDED}
    if swap["verdict"] != mean["verdict"]:
        return row | {"reason": Reason(Why.DIFFER, swap=swap["verdict"], mean=mean["verdict"])}
    if swap["verdict"] == Shown.YES and swap["estimate"] * mean["estimate"] < 0:
        return row | {"reason": Reason(Why.OPPOSITE)}
    return row | {"verdict": swap["verdict"], "reason": Reason(Why.AGREE)}
