"""Some items' rows of the samples table. They are run together, since each site has few passes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa
import torch
from torch import Tensor
from torch.nn import functional

from causalprobe.engine.edits import Edit
from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.patcher import Patcher
from causalprobe.errors import InputError
from causalprobe.hashing import generator
from causalprobe.patching.settings import WHOLE
from causalprobe.patching.stored import LOGIT_DIFFERENCES, SCHEMA
from causalprobe.patching.swaps import Passes, Place, Swap, Swapping
from causalprobe.prompts.donors import PatchItem
from causalprobe.subspaces.subspace import Subspace, inside_random_subspace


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

    swapping: Swapping
    cells: Sequence[Cell]
    seed: int
    given: Mapping[tuple[str, int], Sequence[Subspace]]  # by name and layer; items take turns
    learned: Mapping[
        tuple[str, Cell], Mapping[int, FittedSubspace]
    ]  # by dataset and cell, then by fold

    def sampler(self, model: LanguageModel) -> "PatchSampler":
        return PatchSampler(model, self)

    def fit(self, item: PatchItem, cell: Cell) -> FittedSubspace | None:
        """None for an item whose fold had nothing to learn from."""
        if spaces := self.given.get((cell.subspace, cell.layer)):
            return FittedSubspace(spaces[item.order % len(spaces)])
        return self.learned.get((item.pair.dataset, cell), {}).get(item.fold)


def _separation(fit: FittedSubspace, item: PatchItem, swap: Swap) -> float:
    """How far the donor lies from the base, in the direction in which their classes should."""
    if not fit.classes:
        return math.nan
    if not (swap.positions and all(label in fit.classes for label in item.pair.labels)):
        return 0.0
    own, donors = (fit.classes[label] for label in item.pair.labels)
    step = fit.space.project((swap.donor - swap.clean).mean(0).cpu().double())
    return float(step @ functional.normalize(donors - own, dim=0))


class PatchSampler:
    def __init__(self, model: LanguageModel, job: PatchJob) -> None:
        self.model, self.job = model, job
        self.patcher = Patcher(model, job.swapping.component, job.swapping.layers)

    def _units(self, cell: Cell, swap: Swap) -> slice:
        if cell.unit is None:
            return slice(None)
        of_heads = self.patcher.component == "heads"
        size = swap.clean.shape[1] // self.model.config.num_attention_heads if of_heads else 1
        return slice(cell.unit * size, (cell.unit + 1) * size)

    def _random(self, item: PatchItem, swap: Swap, rank: int) -> dict[str, Edit]:
        """Each item has a random subspace of its own, so an interval covers the draw too."""
        rng = generator(self.job.seed, item.pair.dataset, item.pair.text, "random subspace")
        inside = inside_random_subspace(swap.change.double(), rank, rng)
        return {"random": swap.moved(inside), "random_complement": swap.moved(swap.change - inside)}

    def _measures(self, passes: Passes, cell: Cell, randoms: dict) -> dict[str, Any]:
        """Numbers, and the edits whose log-odds are wanted."""
        item, swap = passes.item, passes.swaps.get(cell.place)
        if swap is None:
            return {}
        if cell.subspace == WHOLE:
            return {"patched": swap.whole(self._units(cell, swap))}
        if (fit := self.job.fit(item, cell)) is None:
            return {}
        space = fit.space.to(self.model.device)
        inside = space.lift(space.project(swap.change.double()))
        if (swap, space.rank) not in randoms:
            randoms[swap, space.rank] = self._random(item, swap, space.rank)
        return {
            "patched": swap.moved(inside),
            "complement": swap.moved(swap.change - inside),
            **randoms[swap, space.rank],
            "rank": space.rank,
            "separation": _separation(fit, item, swap),
        }

    def _rows(self, passes: Passes, attention: Tensor | None) -> list[dict[str, Any]]:
        pair, randoms, rows = passes.item.pair, {}, []  # type: ignore[var-annotated]
        shared = {"dataset": pair.dataset, "item": pair.text, "control": passes.control}
        shared |= {"base": passes.base.log_odds, "donor": passes.donor.log_odds}
        for cell in self.job.cells:
            row = shared | cell._asdict() | {"index": cell.unit}
            if attention is not None and cell.place in passes.swaps:
                positions = list(passes.base.prompt.regions[cell.region])
                row["attention"] = float(attention[cell.layer - 1, cell.unit, positions].sum())
            rows.append(row | self._measures(passes, cell, randoms))
        return rows

    def _attention(self, every: Sequence[Passes]) -> Sequence[Tensor | None]:
        if self.patcher.component != "heads":
            return [None] * len(every)
        prompts = [passes.base.prompt for passes in every]
        return [x.cpu() for x in self.patcher.batched(self.patcher.taps.attention, prompts)]

    @torch.no_grad()
    def __call__(self, items: Sequence[PatchItem]) -> pa.Table:
        every = list(self.job.swapping.passes(self.patcher, items))
        rows = [row for own in map(self._rows, every, self._attention(every)) for row in own]
        edits = list({x: None for row in rows for x in row.values() if isinstance(x, Edit)})
        results = dict(zip(edits, self.patcher.log_odds(edits), strict=True))
        for row in rows:
            row |= {name: results[x] for name, x in row.items() if isinstance(x, Edit)}
            if not all(math.isfinite(row.get(name, 0)) for name in LOGIT_DIFFERENCES):
                raise InputError(
                    f"The model's output is not finite at layer {row['layer']} for "
                    f"{row['item'][:80]!r} in {self.model.precision}."
                )
        return pa.Table.from_pylist(rows, SCHEMA)
