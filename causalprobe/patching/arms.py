"""Some items' rows of the samples table. They are run together, since each site has few passes.

Shapes are as in `swaps`, with C cells and V versions of a site's swapped tokens.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor
from torch.nn import functional

from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.passes import Edit, Replace
from causalprobe.engine.sites import Site
from causalprobe.errors import InputError
from causalprobe.hashing import generator
from causalprobe.patching.paths import through
from causalprobe.patching.settings import WHOLE
from causalprobe.patching.stored import ARMS, MEASURED
from causalprobe.patching.swaps import Swapping, Swaps
from causalprobe.prompts.donors import PatchItem
from causalprobe.prompts.scoring import Scoring
from causalprobe.subspaces.subspace import Subspace, inside_random_subspace


class Cell(NamedTuple):
    site: Site
    region: str
    subspace: str = WHOLE

    @property
    def stored(self) -> tuple[int, str, int | None, str]:
        """As tables, manifests and seeds have it."""
        return self.site.layer, self.region, self.site.unit, self.subspace


@dataclass(frozen=True)
class FittedSubspace:
    space: Subspace
    classes: Mapping[str, Tensor] = field(default_factory=dict)  # their mean coordinates in it

    def separation(self, item: PatchItem, steps: Tensor) -> float:
        """How far the donor lies from the base, in the direction in which their classes should."""
        if not self.classes:
            return math.nan
        if not (len(steps) and all(label in self.classes for label in item.labels)):
            return 0.0
        own, donors = (self.classes[label] for label in item.labels)
        return float(self.space.project(steps.mean(0)) @ functional.normalize(donors - own, dim=0))


class _Versions:
    """What one site's swapped tokens may become. The first version is the whole target."""

    def __init__(self, swaps: Swaps, site: Site, seed: int) -> None:
        self.swaps, self.site, self.seed, self.clean = swaps, site, seed, swaps.clean[site]
        # By a subspace's name, or a random one's rank: the change inside it and outside, (2, m, D).
        self.changes: dict[str | int, Tensor] = {}
        self.random: dict[int, Tensor] = {}  # by rank

    @cached_property
    def steps(self) -> Tensor:
        """To the target and to the donor, (2, m, D)."""
        ends = torch.stack([self.swaps.target[self.site], self.swaps.donor[self.site]])
        return (ends - self.clean).cpu().double()

    def _inside_random(self, rank: int) -> Tensor:
        """Each item has a random subspace of its own, so an interval covers the draw too."""
        inside = torch.zeros_like(self.steps[0])
        for exchange, pair in enumerate(item.pair for item in self.swaps.items):
            own = np.flatnonzero(self.swaps.exchange == exchange)
            rng = generator(self.seed, pair.dataset, pair.text, "random subspace")
            inside[own] = inside_random_subspace(self.steps[0, own], rank, rng)
        return inside

    def add(self, name: str, space: Subspace, tokens: np.ndarray) -> list[int]:
        """The versions of its ARMS. Subspaces of one rank share their random ones, and so their passes."""
        if space.rank not in self.random:
            self.random[space.rank] = self._inside_random(space.rank)
        change, random = self.steps[0, tokens], self.random[space.rank][tokens]
        for key, inside in ((space.rank, random), (name, space.lift(space.project(change)))):
            if key not in self.changes:
                self.changes[key] = torch.zeros_like(self.steps)
            self.changes[key][:, tokens] = torch.stack([inside, change - inside])
        keys = list(self.changes)
        return [2 * keys.index(key) + side for key in (name, space.rank) for side in (1, 2)]

    def stacked(self) -> Tensor:
        """(V, m, D)."""
        changed = (self.clean + x.to(self.clean) for x in self.changes.values())
        return torch.cat([self.swaps.target[self.site][None], *changed])


@dataclass(frozen=True, eq=False)
class PatchJob:
    """All that sampling needs besides the model and the items."""

    swapping: Swapping
    cells: Sequence[Cell]  # with the whole vector first at each site and region
    labels: pd.DataFrame  # of the cells in each direction; the items come as the first takes them
    schema: pa.Schema
    seed: int
    given: Mapping[tuple[str, int], Sequence[Subspace]]  # by name and layer; items take turns
    learned: Mapping[tuple[str, Cell], Mapping[int, FittedSubspace]]  # by dataset, cell and fold

    def sampler(self, model: LanguageModel) -> Callable[[Sequence[PatchItem]], pa.Table]:
        return partial(self._sample, model)

    def _fit(self, item: PatchItem, cell: Cell) -> FittedSubspace | None:
        """None for an item whose fold had nothing to learn from."""
        if spaces := self.given.get((cell.subspace, cell.site.layer)):
            return FittedSubspace(spaces[item.order % len(spaces)])
        return self.learned.get((item.pair.dataset, cell), {}).get(item.fold)

    @cached_property
    def _wholes(self) -> dict[Site, np.ndarray]:
        """For each whole site, the number, region and unit of each cell of the whole vector."""
        wholes, regions = defaultdict(list), self.swapping.regions
        for number, (site, region, subspace) in enumerate(self.cells):
            if subspace == WHOLE:
                wholes[site.whole].append((number, regions.index(region), site.unit or 0))
        return {site: np.transpose(own) for site, own in wholes.items()}

    def _edits(
        self, model: LanguageModel, swaps: Swaps, site: Site, versions: Tensor, results: np.ndarray
    ) -> Iterator[Edit]:
        """Of the tokens that change. In place of its pass, an entry has its flat index in `results`."""
        window, units = self.swapping.windows[site], model.engine.units(site)
        tables = {x: swaps.target[x][None] for x in window} | {site: versions}
        differs = torch.stack([table != swaps.clean[x] for x, table in tables.items()]).any(0)
        differs = differs.unflatten(2, (units, -1)).any(3).cpu().numpy()  # (V, m, units)
        lowest, is_direct = window[0], any(x.kind == "final" for x in self.swapping.receivers)
        if lowest.spreads_at == lowest.layer and (is_direct or lowest.layer == model.layers):
            # No other position's output hears of the patch.
            differs[:, swaps.position != swaps.readout[swaps.exchange]] = False
        cell, region, unit = self._wholes[site]
        version, token, own = np.nonzero(differs[..., unit] & (swaps.region[:, None] == region))
        passes = np.ravel_multi_index((swaps.exchange[token], cell[own], version), results.shape)
        rows = np.ravel_multi_index((version, token, unit[own]), differs.shape)
        each_unit = unit[own] if units > 1 else None
        for x, table in tables.items():
            values = table.reshape(-1, table.shape[2] // units)
            yield Replace(x, passes, swaps.position[token], values, rows=rows, units=each_unit)

    def _run(
        self, model: LanguageModel, swaps: Swaps, versions: Mapping[Site, Tensor]
    ) -> np.ndarray:
        """Logit differences, (E, C, V). What changes nothing is not run, so its effect is 0."""
        shape = 1, len(self.cells), max(map(len, versions.values()))
        results = np.tile(swaps.differences[0, :, None, None], shape)
        edits = [x for own in versions.items() for x in self._edits(model, swaps, *own, results)]
        if not len(run := np.unique(np.concatenate([edit.passes for edit in edits]))):
            return results
        edits = [replace(edit, passes=run.searchsorted(np.asarray(edit.passes))) for edit in edits]
        prompt = run // results[0].size
        if self.swapping.receivers:
            edits = through(model, self.swapping.receivers, swaps.bases, prompt, edits)
        results.flat[run] = -Scoring(model, swaps.bases, prompt).run(edits)[0].cpu().numpy()
        return results

    def _measure(self, model: LanguageModel, items: Sequence[PatchItem]) -> np.ndarray:
        """(E, C, MEASURED)."""
        swaps = Swaps(model, self.swapping, items)
        has_cell = swaps.has_region[:, [swaps.regions.index(cell.region) for cell in self.cells]]
        is_whole = np.array([cell.subspace == WHOLE for cell in self.cells])
        columns = {name: np.full(has_cell.shape, np.nan) for name in MEASURED}
        columns["base"][:], columns["donor"][:] = swaps.differences[:, :, None]
        for site, weights in swaps.attention.items():
            cell, region, head = self._wholes[site]
            columns["attention"][:, cell] = weights[:, region, head]

        versions = {site: _Versions(swaps, site, self.seed) for site in self._wholes}
        arms = np.full((*has_cell.shape, len(ARMS)), -1)  # each one's version
        arms[has_cell & is_whole, 0] = 0
        for exchange, number in np.argwhere(has_cell & ~is_whole):
            item, cell = swaps.items[exchange], self.cells[number]
            if fit := self._fit(item, cell):
                own, tokens = versions[cell.site], swaps.tokens(exchange, cell.region)
                arms[exchange, number] = own.add(cell.subspace, fit.space, tokens)
                columns["rank"][exchange, number] = fit.space.rank
                columns["separation"][exchange, number] = fit.separation(item, own.steps[1, tokens])

        results = self._run(model, swaps, {site: x.stacked() for site, x in versions.items()})
        of_whole = np.flatnonzero(is_whole)[is_whole.cumsum() - 1]
        results = np.take_along_axis(results[:, of_whole], arms.clip(0), 2)
        is_finite = np.isfinite(results.sum(2) + columns["base"] + columns["donor"])
        for exchange, number in np.argwhere(~is_finite):
            raise InputError(
                f"The model's output is not finite at layer {self.cells[number].site.layer} for "
                f"{swaps.items[exchange].pair.text[:80]!r} in {model.precision}."
            )
        columns |= zip(ARMS, np.where(arms < 0, np.nan, results).transpose(2, 0, 1), strict=True)
        return np.dstack(list(columns.values()))

    def _sample(self, model: LanguageModel, items: Sequence[PatchItem]) -> pa.Table:
        measured = self._measure(model, items)
        if len(self.labels) > len(self.cells):
            measured = np.hstack([measured, self._measure(model, [x.mirrored() for x in items])])
        exchanges = [
            {"dataset": item.pair.dataset, "item": item.pair.text, "control": number > 0}
            for item in items
            for number in range(len(item.exchanges))
        ]
        rows = pd.DataFrame(exchanges).merge(self.labels, how="cross")
        rows[list(MEASURED)] = measured.reshape(len(rows), -1)
        return pa.Table.from_pandas(rows, self.schema)
