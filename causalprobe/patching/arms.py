"""Some items' rows of the samples table. They are run together, since each site has few passes.

Shapes are as in `swaps`, with C cells.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch.nn import functional

from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.passes import Edit, Replace
from causalprobe.errors import InputError
from causalprobe.hashing import generator
from causalprobe.patching.paths import through
from causalprobe.patching.settings import WHOLE
from causalprobe.patching.stored import MEASURED, SCHEMA
from causalprobe.patching.swaps import Place, Swapping, Swaps, site_of
from causalprobe.prompts.donors import PatchItem
from causalprobe.prompts.scoring import Scoring
from causalprobe.subspaces.subspace import Subspace, inside_random_subspace

ARMS = ("patched", "complement", "random", "random_complement")


class Cell(NamedTuple):
    layer: int
    region: str
    unit: int | None  # a head or a neuron
    subspace: str

    @property
    def place(self) -> Place:
        return self.layer, self.region


@dataclass(frozen=True)
class FittedSubspace:
    space: Subspace
    classes: Mapping[str, Tensor] = field(default_factory=dict)  # their mean coordinates in it


@dataclass(frozen=True)
class PatchJob:
    """All that sampling needs besides the model and the items."""

    parts: Sequence[tuple[Swapping, Sequence[Cell]]]  # one for each component
    directions: Sequence[str]  # the items come as the first one takes them
    seed: int
    given: Mapping[tuple[str, int], Sequence[Subspace]]  # by name and layer; items take turns
    learned: Mapping[tuple[str, Cell], Mapping[int, FittedSubspace]]  # by dataset, cell and fold
    columns: Sequence[str]

    def sampler(self, model: LanguageModel) -> Callable[[Sequence[PatchItem]], pa.Table]:
        samplers = [
            PatchSampler(model, self, *part, x) for x in self.directions for part in self.parts
        ]

        def sample(items: Sequence[PatchItem]) -> pa.Table:
            exchanges = np.arange(len(items) * len(items[0].exchanges))
            order = np.concatenate([exchanges.repeat(len(x.cells)) for x in samplers])
            rows = pa.concat_tables(sampler(items) for sampler in samplers)
            return rows.take(order.argsort(kind="stable")).select(self.columns)

        return sample

    def fit(self, item: PatchItem, cell: Cell) -> FittedSubspace | None:
        """None for an item whose fold had nothing to learn from."""
        if spaces := self.given.get((cell.subspace, cell.layer)):
            return FittedSubspace(spaces[item.order % len(spaces)])
        return self.learned.get((item.pair.dataset, cell), {}).get(item.fold)


def _separation(fit: FittedSubspace, item: PatchItem, steps: Tensor) -> float:
    """How far the donor lies from the base, in the direction in which their classes should."""
    if not fit.classes:
        return math.nan
    if not (len(steps) and all(label in fit.classes for label in item.labels)):
        return 0.0
    own, donors = (fit.classes[label] for label in item.labels)
    return float(fit.space.project(steps.mean(0)) @ functional.normalize(donors - own, dim=0))


class _Versions:
    """What one layer's swapped tokens may become, each (m, D). The first is the whole target."""

    def __init__(self, swaps: Swaps, layer: int, seed: int) -> None:
        self.swaps, self.layer, self.seed = swaps, layer, seed
        self.clean, target = swaps.clean[layer], swaps.target[layer]
        self.tensors = [target]
        self._numbers: dict[str | int, int] = {}  # by a subspace's name, or a random one's rank

    def _add(self, key: str | int, change: Tensor, inside: Tensor) -> None:
        self._numbers[key] = len(self.tensors)
        self.tensors += [self.clean + x.to(self.clean) for x in (inside, change - inside)]

    def _random(self, change: Tensor, rank: int) -> Tensor:
        """Each item has a random subspace of its own, so an interval covers the draw too."""
        swaps, parts = self.swaps, []
        counts = np.bincount(swaps.item[swaps.exchange], minlength=len(swaps.items))
        for item, own in zip(swaps.items, change.split(counts.tolist()), strict=True):
            rng = generator(self.seed, item.pair.dataset, item.pair.text, "random subspace")
            parts.append(inside_random_subspace(own, rank, rng))
        return torch.cat(parts)

    def add(self, name: str, spaces: Mapping[tuple[int, int], Subspace]) -> None:
        """The change inside and outside the subspace of each exchange and region."""
        swaps = self.swaps
        change = (self.tensors[0] - self.clean).cpu().double()
        inside = torch.zeros_like(change)
        for (exchange, region), space in spaces.items():
            own = np.flatnonzero((swaps.exchange == exchange) & (swaps.region == region))
            inside[own] = space.lift(space.project(change[own]))
            if space.rank not in self._numbers:
                self._add(space.rank, change, self._random(change, space.rank))
        self._add(name, change, inside)

    def of_arms(self, name: str, rank: int) -> list[int]:
        return [self._numbers[key] + outside for key in (name, rank) for outside in (0, 1)]


class PatchSampler:
    def __init__(
        self,
        model: LanguageModel,
        job: PatchJob,
        swapping: Swapping,
        cells: Sequence[Cell],
        direction: str,
    ) -> None:
        self.model, self.job, self.swapping = model, job, swapping
        self.cells, self.direction = cells, direction
        self.layer = np.array([cell.layer for cell in cells])
        self.region = np.array([swapping.regions.index(cell.region) for cell in cells])
        self.unit = np.array([cell.unit or 0 for cell in cells])
        self.is_whole = np.array([cell.subspace == WHOLE for cell in cells])
        labels = zip(*cells, strict=True)
        self.labels = pa.table(
            dict(zip(("layer", "region", "index", "subspace"), labels, strict=True))
        )

    def _subspaces(
        self, versions: _Versions, name: str, arms: np.ndarray, columns: dict[str, np.ndarray]
    ) -> None:
        """Fill in `arms` (E, C, 4), each one's version, and the columns that need no pass."""
        swaps, layer = versions.swaps, versions.layer
        fits = {
            (exchange, number): fit
            for number, cell in enumerate(self.cells)
            if (cell.layer, cell.subspace) == (layer, name)
            for exchange, item in enumerate(swaps.item)
            if swaps.has_region[exchange, self.region[number]]
            and (fit := self.job.fit(swaps.items[item], cell))
        }
        versions.add(name, {(e, self.region[c]): fit.space for (e, c), fit in fits.items()})
        steps = (swaps.donor[layer] - swaps.clean[layer]).cpu().double()
        for (exchange, cell), fit in fits.items():
            own = (swaps.exchange == exchange) & (swaps.region == self.region[cell])
            item = swaps.items[swaps.item[exchange]]
            arms[exchange, cell] = versions.of_arms(name, fit.space.rank)
            columns["rank"][exchange, cell] = fit.space.rank
            columns["separation"][exchange, cell] = _separation(fit, item, steps[own])

    def _stays_in_place(self, layer: int) -> bool:
        """Whether no other position's output hears of a patch whose lowest layer this is."""
        site = site_of(self.model, self.swapping.component, layer)
        is_direct = any(receiver.kind == "final" for receiver in self.swapping.receivers)
        return site.spreads_at == layer and (is_direct or layer == self.model.layers)

    def _patched(self, swaps: Swaps, versions: list[_Versions], arms: np.ndarray) -> np.ndarray:
        """The logit difference in each of `arms`. What changes nothing is not run, so its effect is 0."""
        results = np.where(arms < 0, np.nan, swaps.logit_differences[0, :, None, None])
        readouts = np.array([base.readout for base in swaps.bases])
        edits: list[Edit] = []
        pass_of = np.full(arms.shape, -1)
        prompt: list[int] = []  # each pass's base
        for own in versions:
            cells = np.flatnonzero(self.layer == own.layer)
            in_region = swaps.region[:, None, None] == self.region[cells, None]
            token, cell, arm = np.nonzero(in_region & (arms[:, cells][swaps.exchange] >= 0))
            cell, exchange, position = cells[cell], swaps.exchange[token], swaps.position[token]
            version, unit = arms[exchange, cell, arm], self.unit[cell]

            units, window = (
                self.model.engine.units(site_of(self.model, self.swapping.component, own.layer)),
                self.swapping.around(self.model, own.layer),
            )
            tables = {x: swaps.target[x][None] for x in window} | {
                own.layer: torch.stack(own.tensors)
            }
            differs = torch.stack([x != swaps.clean[layer] for layer, x in tables.items()]).any(0)
            differs = differs.unflatten(2, (units, -1)).any(3).cpu().numpy()
            is_live = differs[version, token, unit]
            if self._stays_in_place(window[0]):
                is_live &= position == readouts[exchange]

            # Subspaces of one rank share their random arms, and so their passes.
            key = np.ravel_multi_index(
                (exchange, self.region[cell], version, unit),
                (*swaps.has_region.shape, len(differs), units),
            )[is_live]
            _, first, passes = np.unique(key, return_index=True, return_inverse=True)
            passes += len(prompt)
            prompt += exchange[is_live][first].tolist()
            pass_of[exchange[is_live], cell[is_live], arm[is_live]] = passes
            rows = np.ravel_multi_index((version, token, unit), differs.shape)[is_live]
            rows, once = np.unique(rows, return_index=True)
            edits += [
                Replace(
                    site_of(self.model, self.swapping.component, layer),
                    passes[once],
                    position[is_live][once],
                    table.reshape(-1, table.shape[2] // units),
                    rows=rows,
                    units=unit[is_live][once] if units > 1 else None,
                )
                for layer, table in tables.items()
            ]
        if not prompt:
            return results
        if receivers := self.swapping.receivers:
            edits = through(self.model, receivers, swaps.bases, np.array(prompt), edits)
        (run,) = Scoring(self.model, swaps.bases, prompt).run(edits)
        return np.where(pass_of < 0, results, -run.cpu().numpy()[pass_of])

    def _refuse_broken(self, swaps: Swaps, is_broken: np.ndarray) -> None:
        for exchange, cell in np.argwhere(is_broken):
            raise InputError(
                f"The model's output is not finite at layer {self.layer[cell]} for "
                f"{swaps.items[swaps.item[exchange]].pair.text[:80]!r} in {self.model.precision}."
            )

    def _table(self, swaps: Swaps, columns: dict[str, np.ndarray]) -> pa.Table:
        exchange, cell = np.indices(columns["base"].shape).reshape(2, -1)
        pairs, item = [item.pair for item in swaps.items], swaps.item[exchange]
        labels = self.labels.take(cell)
        every = {
            "dataset": pa.array([pair.dataset for pair in pairs]).take(item),
            "item": pa.array([pair.text for pair in pairs]).take(item),
            "control": swaps.control[exchange],
            **{name: labels[name] for name in labels.column_names},
            **{name: pa.array(x.ravel(), from_pandas=True) for name, x in columns.items()},
        }
        for name, label in (("component", self.swapping.component), ("direction", self.direction)):
            every[name] = pa.repeat(label, len(cell))
        return pa.table(every).cast(SCHEMA)

    def __call__(self, items: Sequence[PatchItem]) -> pa.Table:
        if self.direction != self.job.directions[0]:
            items = [item.mirrored() for item in items]
        swaps = self.swapping.read(self.model, items)
        has_site = swaps.has_region[:, self.region]
        columns = {name: np.full(has_site.shape, np.nan, np.float32) for name in MEASURED}
        columns["base"][:], columns["donor"][:] = swaps.logit_differences[:, :, None]
        for layer, weights in swaps.attention.items():
            own = self.layer == layer
            weights = weights[:, self.region[own], self.unit[own]]
            columns["attention"][:, own] = np.where(has_site[:, own], weights, np.nan)

        arms = np.full((*has_site.shape, len(ARMS)), -1)
        arms[has_site & self.is_whole, 0] = 0
        versions = {
            x: _Versions(swaps, x, self.job.seed) for x in dict.fromkeys(self.layer.tolist())
        }
        for layer, name in dict.fromkeys((cell.layer, cell.subspace) for cell in self.cells):
            if name != WHOLE:
                self._subspaces(versions[layer], name, arms, columns)

        results = self._patched(swaps, list(versions.values()), arms)
        is_broken = (~np.isfinite(results) & (arms >= 0)).any(2)
        self._refuse_broken(swaps, is_broken | ~np.isfinite(columns["base"] + columns["donor"]))
        for name, values in zip(ARMS, results.transpose(2, 0, 1), strict=True):
            columns[name][:] = values
        return self._table(swaps, columns)
