"""Reducing samples to item means a chunk at a time, so that the rows never sit in memory."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from causalprobe.errors import InputError
from causalprobe.files.cells import Rows, clean, near_duplicates
from causalprobe.files.levels import Levels
from causalprobe.prompts.agreement import LEMMAS, OUTCOMES
from causalprobe.settings import POOLED
from causalprobe.study import arms
from causalprobe.study.samples import schema
from causalprobe.study.samples.means import Arm, ItemMeans
from causalprobe.study.samples.mixing import Mixing
from causalprobe.study.samples.rounding import Rounding
from causalprobe.study.samples.schema import MAX_CELLS

MAX_ARMS = 5000
MAX_DATASETS = 200
SPARSE_CELLS = 2_000_000  # by this many, even a shuffled table has repeated some item
GEOMETRY = ("dist_s_v", *(name for name in schema.MOVED_DISTANCES if name != "dist_dp_d"))
PROBABILITIES = (*OUTCOMES, *schema.DECODED)
BY_ARM = (*schema.LENGTHS, *PROBABILITIES, *GEOMETRY)
# One sentence under two templates or probes is two items.
KEY = (*schema.ITEM, "template", "probe")
_MAY_SATURATE = (arms.BASELINE, arms.SWAP_SUBJECT)  # no answer rests on their log-odds
_MASK = re.compile(r"\[MASK\]|<mask>", re.IGNORECASE)


def _groups(*codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct combinations: each row's number, and each combination's first row."""
    group = np.zeros(len(codes[0]), np.int64)
    for code in codes:
        group = pd.factorize(group * (int(code.max()) + 1) + code)[0]
    first = np.empty(group.max() + 1, np.int64)
    first[group[::-1]] = np.arange(len(group))[::-1]
    return group, first


def _grown(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    larger = np.zeros(shape, array.dtype)
    larger[: len(array), : array.shape[1]] = array
    return larger


def _derived(x: dict[str, np.ndarray]) -> Iterator[tuple[str, np.ndarray]]:
    """The distances of §3.5 that are not linear in the recorded ones, so must precede averaging."""
    if not all(name in x for name in GEOMETRY):
        return
    s_v = x.pop("dist_s_v")
    yield "relative_dp_v", x["dist_dp_v"] / np.where(s_v > 0, s_v, np.nan)
    at_verb = x["dist_dp_v"] <= 1e-9 * s_v
    for p in ("ps", "pd"):
        along = np.abs(x[f"dist_{p}_v"])
        # The arctangent of the paper's ratio, which is itself unbounded.
        angle = np.arctan2(np.sqrt(np.abs(x[f"dist_dp_{p}"])), np.sqrt(along))
        yield f"angle_{p}", np.where(at_verb, np.nan, angle)
        yield f"along_{p}", along


def log_odds(prob: np.ndarray) -> np.ndarray:
    """NaN at 0 and 1, where any finite stand-in would swamp the mean."""
    return logit(np.where((prob > 0) & (prob < 1), prob, np.nan))


def _endings(texts: pd.Series) -> pd.Series | None:
    """What follows the mask in each text, if all have one."""
    parts = [_MASK.split(text, maxsplit=1) for text in texts]
    if any(len(part) < 2 for part in parts):
        return None
    return pd.Series([clean(f"… [MASK]{ending}") for _, ending in parts], texts.index)


class Reducer:
    def __init__(
        self, metric: str | None, references: Mapping[str, str], clusters: Sequence[str] | None
    ) -> None:
        self.metric, self.clusters = metric, clusters
        self.renamed = {theirs: ours for ours, theirs in references.items()}
        self.names: set[str] = set()
        others = (name for name in clusters or () if name not in (*KEY, *LEMMAS))
        self.factors = (*LEMMAS, *others)  # besides those of the key
        self.levels: dict[str, Levels] = defaultdict(Levels)
        self.items: dict[tuple[str, ...], int] = {}
        self.of_item: list[dict[str, Any]] = []
        self.arms: dict[Arm, int] = {}
        self.sums: dict[str, np.ndarray] = {}  # (items, arms), with room to grow
        self.counts = np.zeros((0, 0), np.int32)
        self.rows = self.unusable = 0
        self.rounding, self.mixing = Rounding(), Mixing([*schema.TYPES, *self.factors])

    def _item_of(self, rows: Rows, numbers: dict[str, np.ndarray]) -> np.ndarray:
        codes = {
            name: self.levels[name].read(rows, name, required=name in (*schema.ITEM, *self.factors))
            for name in (*KEY, *self.factors, *schema.SENTENCE)
        }
        group, first = _groups(*(codes[name] for name in (*KEY, *self.factors)))
        indices = []
        for row in first:
            given = {name: self.levels[name].labels[own[row]] for name, own in codes.items()}
            if given["dataset"] == POOLED:
                raise rows.fault(row, "dataset", f"{POOLED!r} is reserved for pooled results")
            index = self.items.setdefault(tuple(given[name] for name in KEY), len(self.items))
            if index == len(self.of_item):
                self.of_item.append(given | {name: x[row] for name, x in numbers.items()})
            for name in self.factors:
                if (known := self.of_item[index][name]) != given[name]:
                    item = given["item"][:60]
                    problem = f"item {item!r} has {given[name]!r} here and {known!r} elsewhere"
                    raise rows.fault(row, name, problem)
            indices.append(index)
        return np.array(indices)[group]

    def _name(self, given: str) -> str:
        self.names.add(given)
        name = arms.as_read(given)
        if name in self.renamed.values() and given not in self.renamed:
            raise InputError(f"The table has its own {name}, so no other arm can be named as it.")
        return self.renamed.get(given, name)

    def _arm_of(self, rows: Rows, radius: np.ndarray) -> np.ndarray:
        levels = self.levels["intervention"]
        codes = levels.read(rows, "intervention", required=True)
        radius = np.round(np.nan_to_num(radius), 6) + 0.0
        control, swapped = rows.flags("control"), rows.flags("swapped")
        group, first = _groups(codes, pd.factorize(radius)[0], control, swapped)
        indices = []
        for i in first:
            name = self._name(levels.labels[codes[i]])
            arm = Arm(name, float(radius[i]), bool(control[i]), bool(swapped[i]))
            indices.append(self.arms.setdefault(arm, len(self.arms)))
            if len(self.arms) > MAX_ARMS:
                raise InputError(
                    f"{rows.source.name} has over {MAX_ARMS:,} arms; `radius` should be a setting "
                    "that items share, with each row's own distance in `delta`."
                )
        return np.array(indices)[group]

    def _grow(self) -> None:
        needed = len(self.items), len(self.arms)
        if needed[0] == self.rows and needed[1] > 1 and needed[0] * needed[1] > SPARSE_CELLS:
            raise InputError(
                f"Each of the first {self.rows:,} rows has an item of its own; `item` should name "
                "the sentence, and so be the same under every arm."
            )
        if needed[0] * needed[1] > MAX_CELLS:
            raise InputError(f"The table's items × arms exceed the limit of {MAX_CELLS:,}.")
        old = self.counts.shape
        shape = tuple(a if n <= a else max(n, a + a // 2) for n, a in zip(needed, old, strict=True))
        if shape != old:
            self.counts = _grown(self.counts, shape)
            for arrays in (self.sums, self.mixing.seen):
                arrays.update((name, _grown(array, shape)) for name, array in arrays.items())

    def _outcome(self, rows: Rows) -> str:
        present = [name for name in OUTCOMES if name in rows.columns]
        self.metric = self.metric or next(iter(present), "prob")
        outcome = "prob" if self.metric == "logit" else self.metric
        if outcome not in present:
            others = f"--metric can be {', '.join(present)}" if present else "nor sd, pmv or evv"
            raise InputError(f"{rows.source.name} lacks the column {outcome} ({others}).")
        return outcome

    def add(self, rows: Rows) -> None:
        outcome = self._outcome(rows)
        numeric = (name for name in (*BY_ARM, *schema.OF_ITEM) if name in rows.columns)
        x = rows.numbers(["radius", *numeric])
        for name in x:
            if name in PROBABILITIES:
                rows.refuse((x[name] < 0) | (x[name] > 1), name, "is not between 0 and 1")
            elif name in schema.LENGTHS:
                rows.refuse(x[name] < 0, name, "is negative, but δ is a length")
        item = self._item_of(rows, {name: x.pop(name) for name in schema.OF_ITEM if name in x})
        arm = self._arm_of(rows, x.pop("radius"))
        x |= dict(_derived(x))
        if outcome == "prob":
            x["logit"] = log_odds(x["prob"])
            matters = np.array([own.intervention not in _MAY_SATURATE for own in self.arms])
            self.rounding.add(x["prob"][matters[arm]])
        self.rows += len(rows)
        self._grow()
        self.sums = self.sums or {name: np.zeros(self.counts.shape) for name in x}
        cells, usable = item * self.counts.shape[1] + arm, ~np.isnan(x[outcome])
        self.mixing.add(rows, cells, self.counts.shape)
        np.add.at(self.counts.ravel(), cells[usable], np.int32(1))
        for name, sums in self.sums.items():
            np.add.at(sums.ravel(), cells[usable], x[name][usable] if name in x else np.nan)
        self.unusable += int((~usable).sum())

    def _item_table(self, notes: list[str]) -> tuple[pd.DataFrame, tuple[str, ...]]:
        """The items in order, and the factors to generalise over."""
        table = pd.DataFrame([self.of_item[self.items[key]] for key in sorted(self.items)])
        wanted = schema.FACTORS if self.clusters is None else self.clusters
        if not table["template"].any() and (endings := _endings(table["text"])) is not None:
            table["template"] = endings
            if "template" in wanted:
                notes.append(
                    "The table has no template column, so what follows the mask in its text "
                    f"serves as one ({endings.nunique():,} in all)."
                )
        lacking = [name for name in wanted if not table[name].any()]
        if lacking and self.clusters is not None:
            raise InputError(f"The table has no {lacking[0]} column to cluster by.")
        for name in ("dataset", *wanted):
            notes += near_duplicates(table[name].unique(), name)[:3]
        return table, tuple(name for name in wanted if name not in lacking)

    def finish(self, match: str) -> ItemMeans:
        """Items and arms are sorted, so that the order of rows leaves no trace."""
        if unknown := sorted(set(self.renamed) - self.names):
            raise InputError(f"The table has no intervention named {unknown[0]!r}.")
        if len({item["dataset"] for item in self.of_item}) > MAX_DATASETS:
            raise InputError(f"The table has more datasets than the limit of {MAX_DATASETS}.")
        if match == "hidden" and "delta_hidden" not in self.sums:
            raise InputError("Matching in hidden space needs the column delta_hidden.")
        notes = near_duplicates(sorted({arm.intervention for arm in self.arms}), "intervention")
        if self.unusable:
            notes.append(
                f"{self.unusable:,} of {self.rows:,} rows have no outcome and are left out."
            )
        if fault := self.rounding.fault:
            if self.metric == "logit":
                raise InputError(f"The metric cannot be logit: {fault}.")
            del self.sums["logit"]
            notes.append(f"Log-odds are not used, as {fault}; verdicts rest on one scale.")
        items, factors = self._item_table(notes)
        in_order = sorted(self.arms)
        order = np.ix_(
            [self.arms[a] for a in in_order], [self.items[k] for k in sorted(self.items)]
        )
        counts = np.ascontiguousarray(self.counts.T[order])
        values = {}
        for name in list(self.sums):
            mean = np.ascontiguousarray(self.sums.pop(name).T[order])
            mean /= np.where(counts > 0, counts, np.nan)
            if np.isfinite(mean).any() or name in (self.metric, "prob", "delta"):
                values[name] = mean
        index = {arm: row for row, arm in enumerate(in_order)}
        metric, mixed = self.metric or "prob", self.mixing.columns
        return ItemMeans(
            items, index, values, counts, metric, match, notes, factors=factors, mixed=mixed
        )
