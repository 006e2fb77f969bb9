"""The clean passes of some items, and what each site's activations would be replaced by.

Shapes: E exchanges (an item's own, then its control's), R regions, m swapped tokens, D a site's width.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from causalprobe.engine.batch import sent
from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.passes import Activations
from causalprobe.engine.sites import Site
from causalprobe.patching.settings import KINDS
from causalprobe.prompts.donors import Exchange, PatchItem, Prompt
from causalprobe.prompts.scoring import Scoring

Place = tuple[int, str]  # a layer and a region


def site_of(model: LanguageModel, component: str, layer: int) -> Site:
    if component == "residual":
        return model.engine.layer(layer)
    return Site(KINDS[component], layer - 1)


@dataclass(frozen=True, eq=False)
class Swaps:
    """Some items' clean passes. The dicts are by layer."""

    items: Sequence[PatchItem]
    bases: list[Prompt]  # (E,)
    logit_differences: np.ndarray  # (2, E), the bases' and the donors', toward the donor's answer
    has_region: np.ndarray  # (E, R)
    exchange: np.ndarray  # (m,), as are the next two
    region: np.ndarray
    position: np.ndarray  # in the base
    clean: dict[int, Tensor]  # (m, D), as are the next two
    donor: dict[int, Tensor]
    target: dict[int, Tensor]  # the donor's, or the mean
    attention: dict[int, np.ndarray]  # (E, R, heads), from the answer; only where heads are patched

    @property
    def item(self) -> np.ndarray:
        """Each exchange's, as an index."""
        return np.arange(len(self.bases)) // len(self.items[0].exchanges)

    @property
    def control(self) -> np.ndarray:
        return np.arange(len(self.bases)) % len(self.items[0].exchanges) > 0

    def groups(self, regions: Sequence[str]) -> dict[tuple[str, str], np.ndarray]:
        """The swapped tokens of each dataset and region."""
        datasets = np.array([item.pair.dataset for item in self.items], dtype=object)
        of_token = datasets[self.item[self.exchange]]
        return {
            (dataset, name): own
            for dataset in dict.fromkeys(datasets)
            for region, name in enumerate(regions)
            if len(own := np.flatnonzero((of_token == dataset) & (self.region == region)))
        }


def _is_same(exchange: Exchange, own: int, donors: int, causal: bool) -> bool:
    """Whether the two tokens have seen the same, and so have the same activations."""
    seen = slice(own + 1 if causal else None)
    return own == donors and exchange.base.ids[seen] == exchange.donor.ids[seen]


@dataclass(frozen=True)
class Swapping:
    component: str
    units: Mapping[
        int, Sequence[int | None]
    ]  # by layer, the heads or neurons; None is the whole site
    regions: Sequence[str]
    pieces: str
    window: int = 1
    receivers: Sequence[Site] = ()
    means: Mapping[tuple[str, Place], Tensor] | None = None  # by dataset, in place of donors

    @property
    def layers(self) -> list[int]:
        return list(self.units)

    def around(self, model: LanguageModel, layer: int) -> range:
        """The layers that are patched with this one. An even window has one more below it than above."""
        lowest = layer - self.window // 2
        return range(
            max(lowest, self.component != "residual"), min(lowest + self.window, model.layers + 1)
        )

    def _tokens(self, exchanges: Sequence[Exchange], causal: bool) -> np.ndarray:
        """(5, m): the exchange, the region, both positions, and whether they have seen the same."""
        tokens = [
            (index, region, own, donors, _is_same(exchange, own, donors, causal))
            for index, exchange in enumerate(exchanges)
            for region, name in enumerate(self.regions)
            for own, donors in zip(*exchange.positions(name, self.pieces) or (), strict=True)
        ]
        return np.array(tokens, dtype=int).reshape(-1, 5).T

    def _attention(self, bases: Sequence[Prompt], patterns: Sequence[Tensor]) -> np.ndarray:
        """(layers, E, R, heads), from each layer's (E, heads, T)."""
        weights = torch.stack(list(patterns)).cpu().numpy()
        inside = np.zeros((len(bases), len(self.regions), weights.shape[-1]), dtype=np.float32)
        for own, base in zip(inside, bases, strict=True):
            for marks, name in zip(own, self.regions, strict=True):
                marks[list(base.regions.get(name, ()))] = 1
        return inside @ weights.swapaxes(2, 3)

    def _put_means(self, swaps: Swaps, means: Mapping[tuple[str, Place], Tensor]) -> None:
        groups = swaps.groups(self.regions)
        group = np.empty(len(swaps.region), dtype=int)
        for index, tokens in enumerate(groups.values()):
            group[tokens] = index
        for layer, clean in swaps.clean.items():
            table = torch.stack([means[dataset, (layer, region)] for dataset, region in groups])
            swaps.target[layer] = table.to(clean)[sent(group, clean)]

    def read(self, model: LanguageModel, items: Sequence[PatchItem]) -> Swaps:
        exchanges = [exchange for item in items for exchange in item.exchanges]
        bases, count = [exchange.base for exchange in exchanges], len(exchanges)
        prompts = [*bases, *(exchange.donor for exchange in exchanges)]
        exchange, region, own, donors, is_same = self._tokens(exchanges, model.causal)
        # With a spare token at the end, so that a site's width is known even if none is swapped.
        where = np.pad([[exchange, count + exchange], [own, donors]], [(0, 0), (0, 0), (0, 1)])
        layers = sorted({x for layer in self.layers for x in self.around(model, layer)})
        reads = [Activations(site_of(model, self.component, x), *where) for x in layers]
        if self.component == "heads":
            readouts = [base.readout for base in bases]
            patterns = (Site("pattern", layer - 1) for layer in self.layers)
            reads += [Activations(site, np.arange(count), readouts) for site in patterns]
        differences, *results = Scoring(model, prompts).run(reads=reads)

        # Equal things must not differ by their batches' rounding, or a patch of nothing has an effect.
        of_bases, of_donors = -differences.cpu().numpy().reshape(2, count)
        of_donors = np.where([x.base.ids == x.donor.ids for x in exchanges], of_bases, of_donors)
        same = sent(is_same[:, None] > 0, differences)
        clean, donor = {}, {}
        for layer, x in zip(layers, results, strict=False):
            clean[layer], of_donor = x[:, :-1]
            donor[layer] = clean[layer].where(same, of_donor)

        attention = {}
        if weights := results[len(layers) :]:
            attention = dict(zip(self.layers, self._attention(bases, weights), strict=True))
        has = [[x.positions(r, self.pieces) is not None for r in self.regions] for x in exchanges]
        swaps = Swaps(
            items=items,
            bases=bases,
            logit_differences=np.stack([of_bases, of_donors]),
            has_region=np.array(has),
            exchange=exchange,
            region=region,
            position=own,
            clean=clean,
            donor=donor,
            target=dict(donor),
            attention=attention,
        )
        if self.means is not None and len(exchange):
            self._put_means(swaps, self.means)
        return swaps
