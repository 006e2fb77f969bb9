"""Reducing samples to item means a chunk at a time, so that the rows never sit in memory."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from causalprobe import arms
from causalprobe.errors import InputError
from causalprobe.files.cells import Rows
from causalprobe.store.layout import MAX_CELLS
from causalprobe.store.means import Arm, ItemMeans
from causalprobe.store.schema import OUTCOMES

MAX_ARMS = 5000
MAX_DATASETS = 200
DECODED = ("n_subspace", "n_complement", "n_hidden", "n_subject", "n_random", "n_shuffled")
GEOMETRY = tuple(f"dist_{n}" for n in ("s_v", "dp_s", "dp_v", "dp_ps", "ps_v", "dp_pd", "pd_v"))
KEYS = ("dataset", "item", "subject", "distractor", "intervention", "radius", "control", "swapped")
REQUIRED = (*KEYS, "delta")
NUMERIC = ("delta", "delta_hidden", *OUTCOMES, *DECODED, *GEOMETRY)
OPTIONAL = (*NUMERIC[1:], "text", "verb")
PROB_FLOOR = 1e-15  # keeps the log-odds of a rounded 0 or 1 finite


def _groups(*codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct combinations: each row's number, and each combination's first row."""
    group = np.zeros(len(codes[0]), np.int64)
    for code in codes:
        group = pd.factorize(group * (int(code.max()) + 1) + code)[0]
    first = np.empty(group.max() + 1, np.int64)
    first[group[::-1]] = np.arange(len(group))[::-1]
    return group, first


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


class Reducer:
    def __init__(self, metric: str | None, references: Mapping[str, str]) -> None:
        self.metric = metric
        self.renamed = {theirs: ours for ours, theirs in references.items()}
        self.names: set[str] = set()
        self.items: dict[tuple[str, str], int] = {}
        self.details: list[tuple[str, ...]] = []  # subject, distractor, text, verb
        self.arms: dict[Arm, int] = {}
        self.sums: dict[str, np.ndarray] = {}  # (items, arms), with room to grow
        self.counts = np.zeros((0, 0), np.int32)
        self.rows = self.unusable = 0

    def _item_of(self, rows: Rows) -> np.ndarray:
        labels = [rows.labels(name) for name in KEYS[:4]]
        group, first = _groups(*(codes for codes, _ in labels))
        labels += [
            rows.labels(name, required=False) if name in rows.columns else (group * 0, [""])
            for name in ("text", "verb")
        ]
        columns = [[texts[code] for code in codes[first]] for codes, texts in labels]
        indices = []
        for row, dataset, item, *details in zip(first, *columns, strict=True):
            if dataset == arms.POOLED:
                raise rows.fault(row, "dataset", f"{dataset!r} is reserved for pooled results")
            index = self.items.setdefault((dataset, item), len(self.items))
            if index == len(self.details):
                self.details.append(tuple(details))
            for column, known, given in zip(KEYS[2:4], self.details[index], details, strict=False):
                if known != given:
                    problem = f"item {item[:60]!r} has {given!r} here and {known!r} elsewhere"
                    raise rows.fault(row, column, problem)
            indices.append(index)
        return np.array(indices)[group]

    def _name(self, given: str) -> str:
        self.names.add(given)
        usual = given.lower().replace("_", "-").replace(" ", "-")
        known = usual in (*arms.REFERENCES, *arms.PAPER_RADII)
        if known and usual in self.renamed.values() and given not in self.renamed:
            raise InputError(f"The table has its own {usual}, so no other arm can be named as it.")
        return self.renamed.get(given, usual if known else given)

    def _arm_of(self, rows: Rows, radius: np.ndarray) -> np.ndarray:
        codes, names = rows.labels("intervention")
        radius = np.round(np.nan_to_num(radius), 6) + 0.0
        control, swapped = rows.flags("control"), rows.flags("swapped")
        group, first = _groups(codes, pd.factorize(radius)[0], control, swapped)
        indices = []
        for i in first:
            arm = Arm(
                self._name(names[codes[i]]), float(radius[i]), bool(control[i]), bool(swapped[i])
            )
            indices.append(self.arms.setdefault(arm, len(self.arms)))
            if len(self.arms) > MAX_ARMS:
                raise InputError(
                    f"{rows.source.name} has over {MAX_ARMS:,} arms; `radius` should be a setting "
                    "that items share, with each row's own distance in `delta`."
                )
        return np.array(indices)[group]

    def _grow(self) -> None:
        needed = len(self.items), len(self.arms)
        if needed[0] * needed[1] > MAX_CELLS:
            raise InputError(f"The table's items × arms exceed the limit of {MAX_CELLS:,}.")
        old = self.counts.shape
        shape = tuple(a if n <= a else max(n, a + a // 2) for n, a in zip(needed, old, strict=True))
        if shape != old:

            def grown(array: np.ndarray) -> np.ndarray:
                larger = np.zeros(shape, array.dtype)
                larger[: old[0], : old[1]] = array
                return larger

            self.counts = grown(self.counts)
            for name in self.sums:
                self.sums[name] = grown(self.sums[name])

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
        x = rows.numbers(["radius", *(name for name in NUMERIC if name in rows.columns)])
        for name in x:
            if name in (*OUTCOMES, *DECODED):
                rows.refuse((x[name] < 0) | (x[name] > 1), name, "is not between 0 and 1")
            elif name.startswith("delta"):
                rows.refuse(x[name] < 0, name, "is negative, but δ is a length")
        item, arm = self._item_of(rows), self._arm_of(rows, x.pop("radius"))
        x |= dict(_derived(x))
        if outcome == "prob":
            x["logit"] = logit(np.clip(x["prob"], PROB_FLOOR, 1 - PROB_FLOOR))
        self._grow()
        if not self.rows:
            self.sums = {name: np.zeros(self.counts.shape) for name in x}
        usable = ~np.isnan(x[outcome])
        cells = (item * self.counts.shape[1] + arm)[usable]
        np.add.at(self.counts.ravel(), cells, np.int32(1))
        for name, sums in self.sums.items():
            np.add.at(sums.ravel(), cells, x[name][usable] if name in x else np.nan)
        self.rows += len(rows)
        self.unusable += int((~usable).sum())

    def finish(
        self, match: str, notes: Iterable[str], manifest: dict[str, Any] | None
    ) -> ItemMeans:
        """Items and arms are sorted, so that the order of rows leaves no trace."""
        if unknown := sorted(set(self.renamed) - self.names):
            raise InputError(f"The table has no intervention named {unknown[0]!r}.")
        if len({dataset for dataset, _ in self.items}) > MAX_DATASETS:
            raise InputError(f"The table has more datasets than the limit of {MAX_DATASETS}.")
        if match == "hidden" and "delta_hidden" not in self.sums:
            raise InputError("Matching in hidden space needs the column delta_hidden.")
        items, sorted_arms = sorted(self.items), sorted(self.arms)
        order = np.ix_([self.arms[arm] for arm in sorted_arms], [self.items[key] for key in items])
        counts = np.ascontiguousarray(self.counts.T[order])
        values = {}
        for name in list(self.sums):
            mean = np.ascontiguousarray(self.sums.pop(name).T[order])
            mean /= np.where(counts > 0, counts, np.nan)
            if np.isfinite(mean).any() or name in (self.metric, "prob", "delta"):
                values[name] = mean
        table = pd.DataFrame(
            [(*key, *self.details[self.items[key]]) for key in items],
            columns=[*KEYS[:4], "text", "verb"],
        )
        notes = list(notes)
        if self.unusable:
            notes.append(
                f"{self.unusable:,} of {self.rows:,} rows have no outcome and are left out."
            )
        index = {arm: row for row, arm in enumerate(sorted_arms)}
        return ItemMeans(
            table, index, values, counts, self.metric or "prob", match, notes, manifest
        )
