"""From a design and a model to the items, the sites and the record that identifies the run."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.sites import Site
from causalprobe.errors import InputError
from causalprobe.hashing import digest
from causalprobe.patching.arms import Cell
from causalprobe.patching.design import PatchDesign
from causalprobe.patching.given import GivenSpaces, given_spaces
from causalprobe.patching.held_out import held_out_folds
from causalprobe.patching.settings import (
    DENOISING,
    DIRECTIONS,
    KINDS,
    NOISING,
    OF_HEADS,
    OUTPUT,
    STRUCTURAL,
    TESTED_NEURONS,
    WHOLE,
    site_name,
)
from causalprobe.patching.stored import MAX_PATCHES
from causalprobe.patching.swaps import Swapping, site_of
from causalprobe.prompts.donors import Exchange, PatchItem
from causalprobe.prompts.factors import dataset_factors
from causalprobe.prompts.items import EACH_TOKEN, Items
from causalprobe.prompts.released import alteration
from causalprobe.prompts.tokens import Unusable
from causalprobe.runs.folder import Manifest
from causalprobe.runs.sampling import even_batch
from causalprobe.settings import LEARNED
from causalprobe.subspaces.folds import Fold, Keys

Units = dict[int, Sequence[int | None]]  # by layer, the heads or neurons; None is the whole site


def _receivers(design: PatchDesign, model: LanguageModel) -> list[Site]:
    receivers = [
        Site("final", model.layers - 1) if x == OUTPUT else Site.parse(x) for x in design.to
    ]
    for site in receivers:
        model.engine.require(site)
    return receivers


def _layers(
    design: PatchDesign, model: LanguageModel, receivers: Sequence[Site], begun: Manifest | None
) -> list[int]:
    possible = range(design.component != "residual", model.layers + 1)
    if outside := [layer for layer in design.layers if layer not in possible]:
        raise InputError(
            f"For the component {design.component}, {model.name} has layers {possible[0]} to "
            f"{possible[-1]}, not {outside[0]}."
        )
    highest = max((site.depth for site in receivers), default=model.layers)
    layers = sorted(set(design.layers or [x for x in possible if x <= highest] or possible))
    was_general = begun is not None and begun.get("model", {}).get("path") == "general"
    if was_general and design.component == "residual" and not design.layers:
        layers.pop()  # the release could not patch such a model's last layer
    return layers


def _sites(
    design: PatchDesign, model: LanguageModel, receivers: Sequence[Site], begun: Manifest | None
) -> dict[str, Units]:
    """By component."""
    chosen: dict[str, Units] = {}
    components = {kind: component for component, kind in KINDS.items()}
    for site in sorted(design.sites):
        model.engine.require(site)
        units = chosen.setdefault(components[site.kind], {})
        units[site.layer] = [*units.get(site.layer, ()), site.unit]
    if not chosen:
        heads = range(model.config.num_attention_heads) if design.component in OF_HEADS else [None]
        chosen[design.component] = dict.fromkeys(_layers(design, model, receivers, begun), heads)
    for component, units in chosen.items():
        for layer, own in units.items():
            model.engine.require(site_of(model, component, layer))
            if receivers and layer > max(site.depth for site in receivers):
                raise InputError(
                    f"{site_name(component, layer, own[0])} is not below any site of --to."
                )
    return chosen


def _check_rotation(design: PatchDesign, exchange: Exchange) -> None:
    """A rotated query or key holds its position, which would be patched in with it."""
    for region in design.regions or exchange.base.regions.keys() - {"all"}:
        own, donors = exchange.positions(region, design.pieces) or ((), ())
        if own != donors:
            raise Unusable(
                "the model rotates queries and keys by position, and a region's differs in the donor"
            )


@dataclass(frozen=True, eq=False)
class PatchPlan:
    design: PatchDesign
    model: LanguageModel
    swappings: list[Swapping]  # one for each component
    given: GivenSpaces
    source: Items
    leak: str | None = None  # a word that the folds hold out only as a form of another

    @classmethod
    def of(
        cls, design: PatchDesign, model: LanguageModel, begun: Manifest | None = None
    ) -> "PatchPlan":
        """`begun` is the manifest of the run that is being resumed."""
        receivers = _receivers(design, model)
        sites = _sites(design, model, receivers, begun)
        if (design.rank or 1) >= model.width:
            raise InputError(f"The rank must be below the model's width, {model.width}.")
        is_rotary = any("rope" in key or "rotary" in key for key in model.config.to_dict())
        source = design.source.choose(
            model,
            design.regions,
            design.pieces,
            check=partial(_check_rotation, design)
            if is_rotary and {"queries", "keys"} & set(sites)
            else None,
            one_token=begun is not None and "direction" not in begun["patch"],  # as it began
        )
        if design.direction == DENOISING:
            source = replace(source, chosen=[item.mirrored() for item in source.chosen])
        swappings = [
            Swapping(component, units, source.regions, design.pieces, design.window, receivers)
            for component, units in sites.items()
        ]
        plan = cls(
            design,
            model,
            swappings,
            given_spaces(design, model, swappings[0].layers, begun),
            source,
        )
        if (rows := len(plan.items) * plan.rows_per_item) > MAX_PATCHES:
            raise InputError(
                f"Items × sites come to {rows:,}, over the limit of {MAX_PATCHES:,}; use fewer "
                "items, layers or regions."
            )
        dataset_factors(
            plan.table, source.named, design.clusters
        )  # a slip is named before any work
        return plan

    @property
    def items(self) -> list[PatchItem]:
        return self.source.chosen

    @property
    def swapping(self) -> Swapping:
        """The only one, where subspaces are patched or neurons screened."""
        return self.swappings[0]

    @cached_property
    def table(self) -> pd.DataFrame:
        """items.csv."""
        if STRUCTURAL not in self.design.methods:
            return self.source.table
        return self.source.table.assign(
            probe=[f"seed-{x.order % self.given.probes}" for x in self.items]
        )

    def folds(
        self, dataset: str, split: Callable[[Keys, Keys], list[Fold]]
    ) -> tuple[list[Fold], str | None]:
        """As `held_out_folds`, with indices among the dataset's own items."""
        factors = dataset_factors(self.table, self.source.named, self.design.clusters)[dataset]
        indices = self.datasets()[dataset]
        pairs = [self.items[index].pair for index in indices]
        rows = self.table.iloc[indices].to_dict("records")
        return held_out_folds(pairs, rows, factors.held_out, split, has_lemmas=self.source.is_task)

    def datasets(self) -> dict[str, np.ndarray]:
        """The indices of each one's items."""
        return dict(self.table.groupby("dataset", sort=False).indices)

    @property
    def methods(self) -> list[str]:
        return [name for name in self.design.methods if name in LEARNED]

    def cells(self, swapping: Swapping) -> list[Cell]:
        """With the whole vector first at each site. Screened neurons have cells of their own instead."""
        return [
            Cell(layer, region, unit, name)
            for layer, units in swapping.units.items()
            for region, unit in product(swapping.regions, units)
            for name in (WHOLE, *self.methods, *(n for n, at in self.given.spaces if at == layer))
        ]

    @property
    def neurons(self) -> int | None:
        is_screened = self.design.component == "neurons" and not self.design.sites
        return (self.design.neurons or TESTED_NEURONS) if is_screened else None

    @property
    def passes(self) -> int:
        return len(self.items[0].exchanges)

    @property
    def directions(self) -> Sequence[str]:
        return DIRECTIONS[self.design.direction]

    @cached_property
    def rows_per_item(self) -> int:
        cells = self.neurons or sum(len(self.cells(x)) for x in self.swappings)
        return self.passes * len(self.directions) * cells

    def batches(self, items: Sequence[PatchItem]) -> list[Sequence[PatchItem]]:
        size = self.batch_size
        return [items[start : start + size] for start in range(0, len(items), size)]

    @cached_property
    def batch_size(self) -> int:
        """How many items run together: about one of the engine's batches."""
        swapping = self.swapping
        exchange = max((item.exchanges[0] for item in self.items), key=lambda e: len(e.base.ids))
        places = [(exchange.positions(r, swapping.pieces) or [()])[0] for r in swapping.regions]
        starts = [own[0] if own and self.model.causal else 0 for own in places]
        run = self.rows_per_item * (len(exchange.base.ids) - np.mean(starts))
        held = self.passes * len(swapping.layers) * sum(map(len, places))  # clean activations
        most = self.model.engine.batch_tokens // max(run, held, 2 * self.source.longest)
        return even_batch(len(self.items), most)

    def _settings(self) -> dict[str, Any]:
        design, swapping = self.design, self.swapping
        return {
            "component": design.component,
            "mode": design.mode,
            "pieces": swapping.pieces,
            "layers": list(swapping.layers),
            "patched_regions": list(swapping.regions),
            "subspaces": list(dict.fromkeys(cell.subspace for cell in self.cells(swapping))),
            "rank": (design.rank or 1) if "das" in design.methods else None,
            "neurons": self.neurons,
            "seed": design.source.seed,
        }

    def _paths(self) -> dict[str, Any]:
        design = self.design
        sites = [str(site) for site in sorted(design.sites)]
        return {
            "sites": sites,
            "direction": design.direction,
            "window": design.window,
            "to": sorted(design.to),
        }

    def identity(self) -> dict[str, Any]:
        """What must be equal for two commands to be the same run."""
        labels = [(item.pair.labels, item.fold) for item in self.items] if self.methods else None
        items = self.source.identity()
        # The order of the keys enters the mark of the subspaces that a run has stored.
        return {
            "command": "patch",
            **{key: items[key] for key in ("model", "precision")},
            **self._settings(),
            **items,
            "labels": digest(labels),
            **({"held_out": "every form"} if self.leak else {}),
            "matrices": self.given.hashes,
            **{key: x for key, x in self._paths().items() if x not in ([], NOISING, 1)},
        }

    def released_fault(self) -> str | None:
        """What the first release got wrong about these items, if anything."""
        if altered := alteration(self.design.source.texts, self.model.tokenizer.all_special_tokens):
            return altered
        return self.leak and (
            f"let its folds leak: they learned from {self.leak!r} while they scored the same word, "
            "or what looks like another form of it"
        )

    def warnings(self) -> Iterator[str]:
        yield from self.given.warnings
        lengths = {len(item.exchanges[0].base.ids) for item in self.items}
        if EACH_TOKEN in self.design.regions and len(lengths) > 1:
            yield (
                f"The prompts have {min(lengths)} to {max(lengths)} tokens. Positions count from the "
                "start, so one may hold different parts of different prompts."
            )

    def description(self, screened: Sequence[Cell] | None) -> dict[str, Any]:
        source = self.design.source
        record = {
            "task": source.task,
            "chat": source.chat,
            "regions": self.source.named,
            "passes": self.passes,
            "lacks_wrong": not all(all(x.exchanges[0].base.answers) for x in self.items),
        }
        return {"patch": self._settings() | self._paths() | record | {"cells": screened}}
