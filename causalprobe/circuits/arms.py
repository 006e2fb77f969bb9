"""The passes that test a circuit. Each ablates some sites, by the donor and by the donors' mean."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from causalprobe.circuits.analysis import ABLATIONS
from causalprobe.circuits.items import donor_groups
from causalprobe.engine.ablation import Marks, Prompts, ablations, distinct, mean_activations
from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.sites import Site
from causalprobe.errors import InputError
from causalprobe.hashing import generator
from causalprobe.prompts.donors import PatchItem, Prompt
from causalprobe.prompts.items import Items
from causalprobe.prompts.places import Place
from causalprobe.prompts.scoring import Scoring

_SAMPLES = ["dataset", "item", "ablation", "arm", "label", "logit_difference"]


class Arm(NamedTuple):
    name: str
    label: str  # its group, or its number among the random ones
    places: Sequence[Place]
    keeps: bool = True  # whether all but `places` are ablated, or only they


def _random_circuit(circuit: Sequence[Place], model: LanguageModel, *key: int) -> list[Place]:
    """Heads and neurons are shuffled within their block, and sublayers among the blocks."""
    rng = generator(*key, "circuit")
    shuffled = cache(lambda _among, count: rng.permutation(count).tolist())

    def moved(site: Site) -> Site:
        if site.unit is None:
            return replace(site, block=shuffled(site.kind, model.layers)[site.block])
        return replace(site, unit=shuffled(site.whole, model.engine.units(site))[site.unit])

    return [place._replace(site=moved(place.site)) for place in sorted(circuit)]


def circuit_arms(
    circuit: Sequence[Place], model: LanguageModel, count: int, seed: int
) -> list[Arm]:
    groups = dict.fromkeys(place.group for place in circuit)
    return [
        Arm("model", "", (), keeps=False),
        Arm("empty", "", ()),
        Arm("circuit", "", circuit),
        Arm("knockout", "", circuit, keeps=False),
        *(Arm("without", group, [x for x in circuit if x.group != group]) for group in groups),
        *(Arm("random", str(n), _random_circuit(circuit, model, seed, n)) for n in range(count)),
    ]


@dataclass(frozen=True)
class CircuitJob:
    arms: Sequence[Arm]
    donors: Mapping[tuple[str, str], Prompts]  # of each item's template, by dataset and text

    @classmethod
    def of(cls, arms: Sequence[Arm], items: Items) -> "CircuitJob":
        donors: dict[tuple[str, str], Prompts] = {}
        for _, own in pd.Series(items.chosen).groupby(donor_groups(items)):
            ids = tuple(item.exchanges[0].donor.ids for item in own)
            donors |= {(item.pair.dataset, item.pair.text): ids for item in own}
        return cls(arms, donors)

    def _ablated(self, base: Prompt, units: Mapping[Site, int]) -> Marks:
        named = {x: np.zeros((len(self.arms), len(base.ids), n), bool) for x, n in units.items()}
        for number, arm in enumerate(self.arms):
            for site, region, _ in arm.places:
                named[site.whole][number, list(base.regions.get(region, ())), site.unit or 0] = True
        keeps = np.array([arm.keeps for arm in self.arms])[:, None, None]
        return {site: marks != keeps for site, marks in named.items()}

    def sampler(self, model: LanguageModel) -> Callable[[Sequence[PatchItem]], pa.Table]:
        kinds = sorted({place.site.kind for arm in self.arms for place in arm.places})
        sites = [Site(kind, block) for kind in kinds for block in range(model.layers)]
        units = {site: model.engine.units(site) for site in sites}
        mean = lru_cache(maxsize=8)(partial(mean_activations, model, sites))

        def rows(item: PatchItem) -> pa.Table:
            exchange, name = item.exchanges[0], (item.pair.dataset, item.pair.text)
            marks, of_arm = distinct(self._ablated(exchange.base, units))
            edits = ablations(marks, [mean((exchange.donor.ids,)), mean(self.donors[name])])
            (m,) = Scoring(model, [exchange.base], [0] * 2 * (of_arm.max() + 1)).run([*edits])
            if not m.isfinite().all():
                raise InputError(f"In {model.precision}, {name[1][:80]!r} has no finite output.")
            labels = [(*name, x, arm.name, arm.label) for x in ABLATIONS for arm in self.arms]
            values = m.cpu().numpy().reshape(2, -1)[:, of_arm].ravel()
            return pa.table([*zip(*labels, strict=True), values], _SAMPLES)

        return lambda items: pa.concat_tables(map(rows, items))
