"""The clean passes of some items, and what each site's activations would be replaced by."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from torch import Tensor

from causalprobe.engine.edits import Edit, Trace
from causalprobe.engine.patcher import Patcher
from causalprobe.prompts.donors import PatchItem

Place = tuple[int, str]  # a layer and a region


@dataclass(frozen=True, eq=False)
class Swap:
    """One sentence at one place. Each tensor is (P, D)."""

    trace: Trace
    layer: int
    positions: tuple[int, ...]
    clean: Tensor
    donor: Tensor
    target: Tensor  # the donor's, or the mean

    @property
    def change(self) -> Tensor:
        return self.target - self.clean

    def whole(self, units: slice = slice(None)) -> Edit:
        return Edit(self.trace, self.layer, self.positions, self.target[:, units], units)

    def moved(self, by: Tensor) -> Edit:
        return Edit(self.trace, self.layer, self.positions, self.clean + by.to(self.clean.dtype))


@dataclass(frozen=True, eq=False)
class Passes:
    """An item's base and donor, or its control's."""

    item: PatchItem
    control: bool
    base: Trace
    donor: Trace
    swaps: dict[Place, Swap]  # at the places that it has


@dataclass(frozen=True)
class Swapping:
    component: str
    layers: Sequence[int]
    regions: Sequence[str]
    pieces: str
    means: Mapping[tuple[str, Place], Tensor] | None = None  # by dataset, in place of donors

    def _swaps(self, item: PatchItem, index: int, base: Trace, donor: Trace) -> dict[Place, Swap]:
        swaps = {}
        for layer, region in product(self.layers, self.regions):
            if (positions := item.exchanges[index].positions(region, self.pieces)) is None:
                continue
            own, donors = positions
            clean = base.activations[layer][list(own)]
            target = given = donor.activations[layer][list(donors)]
            if self.means is not None and own:
                target = self.means[item.pair.dataset, (layer, region)].to(clean).expand_as(clean)
            swaps[layer, region] = Swap(base, layer, own, clean, given, target)
        return swaps

    def passes(self, patcher: Patcher, items: Sequence[PatchItem]) -> Iterator[Passes]:
        prompts = [p for item in items for e in item.exchanges for p in (e.base, e.donor)]
        traces = iter(patcher.trace(prompts))
        for item in items:
            for index in range(len(item.exchanges)):
                base, donor = next(traces), next(traces)
                yield Passes(item, index > 0, base, donor, self._swaps(item, index, base, donor))
