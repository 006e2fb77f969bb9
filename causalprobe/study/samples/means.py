"""A samples table reduced to one mean per item and arm, which is all that the statistics read."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from causalprobe.prompts.agreement import BINARY, LEMMAS

METRICS = ("prob", "logit", *BINARY)  # `logit` is no column, but derived


class Arm(NamedTuple):
    intervention: str
    radius: float
    control: bool
    swapped: bool


@dataclass(frozen=True, eq=False, repr=False)
class ItemMeans:
    items: pd.DataFrame  # the columns that describe an item, sorted by dataset and item
    arms: dict[Arm, int]  # each arm's row in `values`
    values: dict[str, np.ndarray]  # column -> (arms, items), NaN where an item lacks the arm
    counts: np.ndarray  # (arms, items): the draws behind each mean
    metric: str = "prob"
    match: str = "subspace"
    notes: list[str] = field(default_factory=list)  # what a reader of any result must be told
    manifest: dict[str, Any] | None = None
    factors: tuple[str, ...] = LEMMAS  # the columns of `items` to generalise over
    mixed: tuple[str, ...] = ()  # columns, such as a layer, across which rows were averaged
    parts: dict[str, "ItemMeans"] = field(default_factory=dict)  # the table at each of their levels
    feature: str = "number"  # in which the two nouns differ

    def __repr__(self) -> str:
        return f"ItemMeans({len(self.items):,} items, {len(self.arms):,} arms, {self.metric})"

    @cached_property
    def largest(self) -> dict[str, float]:
        """Each metric's largest size, against which its rounding is judged."""
        metrics = (name for name in METRICS if name in self.values)
        return {m: float(np.fmax.reduce(np.abs(self.values[m]), None, initial=0)) for m in metrics}

    @property
    def second_scale(self) -> str | None:
        """The other of probability and log-odds, where the table has both."""
        other = {"prob": "logit", "logit": "prob"}.get(self.metric)
        return other if other in self.values else None

    @property
    def delta(self) -> str:
        """The column that δ means."""
        return "delta_hidden" if self.match == "hidden" else "delta"

    @property
    def probability(self) -> str:
        """The outcome for A6 and the assumptions, which are stated for M in [0, 1]."""
        return "prob" if self.metric == "logit" else self.metric
