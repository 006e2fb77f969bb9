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
from causalprobe.prompts.donors import Exchange, PatchItem
from causalprobe.prompts.scoring import Scoring


@dataclass(frozen=True)
class Swapping:
    windows: Mapping[Site, Sequence[Site]]  # what is patched for each whole site, lowest first
    receivers: Sequence[Site]  # of a path
    datasets: Sequence[str]
    regions: Sequence[str]
    pieces: str
    means: Mapping[Site, Tensor] | None = None  # (datasets, R, D), in place of the donors'


def _is_same(exchange: Exchange, own: int, donors: int, causal: bool) -> bool:
    """Whether the two tokens have seen the same, and so have the same activations."""
    seen = slice(own + 1 if causal else None)
    return own == donors and exchange.base.ids[seen] == exchange.donor.ids[seen]


class Swaps:
    """`items`, `control` and `bases` are (E,). `exchange`, `region`, `position` and `dataset` are (m,).

    `clean`, `donor` and `target` have each site's (m, D). The target is the donor's, or the mean.
    """

    def __init__(
        self, model: LanguageModel, swapping: Swapping, items: Sequence[PatchItem]
    ) -> None:
        exchanges = [exchange for item in items for exchange in item.exchanges]
        self.regions, count = swapping.regions, len(exchanges)
        self.items = [item for item in items for _ in item.exchanges]
        self.control = np.arange(count) % len(items[0].exchanges) > 0
        self.bases = [exchange.base for exchange in exchanges]
        self.readout = np.array([base.readout for base in self.bases])
        places = [[x.positions(name, swapping.pieces) for name in self.regions] for x in exchanges]
        self.has_region = np.array([[x is not None for x in own] for own in places])  # (E, R)
        tokens = [
            (index, region, own, donors, _is_same(exchange, own, donors, model.causal))
            for index, exchange in enumerate(exchanges)
            for region, positions in enumerate(places[index])
            for own, donors in zip(*positions or (), strict=True)
        ]
        columns = np.array(tokens, dtype=int).reshape(-1, 5).T
        self.exchange, self.region, self.position, in_donor, is_same = columns
        datasets = np.array([swapping.datasets.index(x.pair.dataset) for x in self.items])
        self.dataset = datasets[self.exchange]

        # With a spare token at the end, so that a site's width is known even if none is swapped.
        where = [[self.exchange, count + self.exchange], [self.position, in_donor]]
        passes, positions = np.pad(where, [(0, 0), (0, 0), (0, 1)])
        sites = list(dict.fromkeys(x for window in swapping.windows.values() for x in window))
        heads = [site for site in sites if site.kind == "head"]
        reads = [Activations(site, passes, positions) for site in sites]
        reads += [Activations(Site("pattern", x.block), range(count), self.readout) for x in heads]
        prompts = [*self.bases, *(exchange.donor for exchange in exchanges)]
        differences, *results = Scoring(model, prompts).run(reads=reads)
        self.attention = dict(zip(heads, self._attention(results[len(sites) :]), strict=True))

        # Equal things must not differ by their batches' rounding, or a patch of nothing has an effect.
        of_base, of_donor = -differences.cpu().numpy().reshape(2, count)  # toward `wrong`
        is_copy = [x.base.ids == x.donor.ids for x in exchanges]
        self.differences = np.stack([of_base, np.where(is_copy, of_base, of_donor)])  # (2, E)
        same = sent(is_same[:, None] > 0, differences)
        self.clean, self.donor, self.target = {}, {}, {}
        for site, x in zip(sites, results, strict=False):
            self.clean[site], donor = x[:, :-1]
            self.donor[site] = self.target[site] = self.clean[site].where(same, donor)
        for site, means in (swapping.means or {}).items():
            index = sent(self.dataset, same), sent(self.region, same)
            self.target[site] = means.to(differences)[index]

    def _attention(self, patterns: Sequence[Tensor]) -> Sequence[np.ndarray]:
        """From the prediction to each region: each block's (E, R, heads), from its (E, heads, T)."""
        if not patterns:
            return []
        weights = torch.stack(list(patterns)).cpu().numpy()
        inside = np.zeros((*self.has_region.shape, weights.shape[-1]), dtype=np.float32)
        for own, base in zip(inside, self.bases, strict=True):
            for marks, name in zip(own, self.regions, strict=True):
                marks[list(base.regions.get(name, ()))] = 1
        inside[~self.has_region] = np.nan
        return list(inside @ weights.swapaxes(2, 3))

    def tokens(self, exchange: int, region: str) -> np.ndarray:
        is_own = (self.exchange == exchange) & (self.region == self.regions.index(region))
        return np.flatnonzero(is_own)
