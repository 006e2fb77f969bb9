"""From a design and a model to the items, the sites and the record that identifies the run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby, product
from typing import Any

import numpy as np

from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.sites import Site
from causalprobe.errors import InputError
from causalprobe.hashing import digest
from causalprobe.patching.arms import Cell
from causalprobe.patching.design import PatchDesign
from causalprobe.patching.given import GivenSpaces
from causalprobe.patching.settings import (
    COMPONENTS,
    DENOISING,
    DIRECTIONS,
    KINDS,
    NOISING,
    OF_HEADS,
    OUTPUT,
    STRUCTURAL,
    WHOLE,
)
from causalprobe.patching.stored import MAX_PATCHES
from causalprobe.patching.swaps import Swapping
from causalprobe.prompts.donors import Exchange, PatchItem
from causalprobe.prompts.factors import dataset_factors
from causalprobe.prompts.items import EACH_TOKEN, Items
from causalprobe.prompts.released import alteration
from causalprobe.prompts.tokens import Unusable
from causalprobe.runs.folder import Manifest
from causalprobe.runs.sampling import even_batch


def _as_run(model: LanguageModel, site: Site) -> Site:
    """A causal model's last layer is patched after its final norm."""
    return site if site.is_inside else model.engine.layer(site.layer)


def _window(model: LanguageModel, site: Site, size: int) -> list[Site]:
    """An even one has one more layer below its site than above."""
    lowest = site.layer - size // 2
    layers = range(max(lowest, site.is_inside), min(lowest + size, model.layers + 1))
    return [_as_run(model, Site(site.kind, layer - 1)) for layer in layers]


def _of_component(
    design: PatchDesign, model: LanguageModel, highest: int, begun: Manifest | None
) -> list[Site]:
    possible = range(design.component != "residual", model.layers + 1)
    if outside := [layer for layer in design.layers if layer not in possible]:
        raise InputError(
            f"For the component {design.component}, {model.name} has layers {possible[0]} to "
            f"{possible[-1]}, not {outside[0]}."
        )
    layers = sorted(set(design.layers or [x for x in possible if x <= highest] or possible))
    was_general = begun and begun["model"].get("path") == "general"
    if was_general and design.component == "residual" and not design.layers:
        layers.pop()  # the release could not patch such a model's last layer
    heads = range(model.config.num_attention_heads) if design.component in OF_HEADS else [None]
    return [Site(KINDS[design.component], layer - 1, head) for layer in layers for head in heads]


def _sites(
    design: PatchDesign, model: LanguageModel, receivers: Sequence[Site], begun: Manifest | None
) -> list[Site]:
    for site in (*receivers, *design.sites):
        model.engine.require(site)
    highest = max((site.depth for site in receivers), default=model.layers)
    sites = design.sites or _of_component(design, model, highest, begun)
    for site in sites:
        model.engine.require(_as_run(model, site.whole))
        if site.layer > highest:
            raise InputError(f"{site} is not below any site of --to.")
    return [_as_run(model, site) for site in sites]


def _check_rotation(design: PatchDesign, exchange: Exchange) -> None:
    """A rotated query or key holds its position, which would be patched in with it."""
    for region in design.regions or exchange.base.regions.keys() - {"all"}:
        own, donors = exchange.positions(region, design.pieces) or ((), ())
        if own != donors:
            raise Unusable(
                "the model rotates queries and keys by position, and a region's differs in the donor"
            )


def _items(
    design: PatchDesign, model: LanguageModel, sites: Sequence[Site], begun: Manifest | None
) -> Items:
    is_rotary = any("rope" in key or "rotary" in key for key in model.config.to_dict())
    is_rotated = is_rotary and any(site.kind in ("q", "k") for site in sites)
    items = design.source.choose(
        model,
        design.regions,
        design.pieces,
        check=partial(_check_rotation, design) if is_rotated else None,
        one_token=begun is not None and "direction" not in begun["patch"],  # as it began
    )
    if design.direction == DENOISING:
        return replace(items, chosen=[item.mirrored() for item in items.chosen])
    return items


@dataclass(frozen=True, eq=False)
class PatchPlan:
    design: PatchDesign
    model: LanguageModel
    source: Items
    layers: list[int]  # of the design's component
    swapping: Swapping
    given: GivenSpaces
    cells: list[Cell]  # until neurons are screened, those of their whole layers
    leak: str | None = None  # a word that the folds hold out only as a form of another

    @classmethod
    def of(cls, design: PatchDesign, model: LanguageModel, begun: Manifest | None) -> "PatchPlan":
        """`begun` is the manifest of the run that is being resumed."""
        output = Site("final", model.layers - 1)
        receivers = [output if name == OUTPUT else Site.parse(name) for name in design.to]
        sites = _sites(design, model, receivers, begun)
        if (design.rank or 1) >= model.width:
            raise InputError(f"The rank must be below the model's width, {model.width}.")
        source = _items(design, model, sites, begun)
        layers = sorted({x.layer for x in sites if COMPONENTS[x.kind] == design.component})
        given = GivenSpaces(design, model, layers, begun)
        if STRUCTURAL in design.methods:
            source = replace(source, probes=max(map(len, given.spaces.values())))
        windows = {site.whole: _window(model, site, design.window) for site in sites}
        datasets = list(dataset_factors(source.table, source.named, design.clusters))
        swapping = Swapping(windows, receivers, datasets, source.regions, design.pieces)
        cells = [
            Cell(site, region, name)
            for _, own in groupby(sites, lambda site: site.whole)
            for region, site in product(source.regions, own)
            for name in (WHOLE, *design.learned, *given.names_at(site.layer))
        ]
        plan = cls(design, model, source, layers, swapping, given, cells)
        if (rows := len(plan.items) * plan.rows_per_item) > MAX_PATCHES:
            raise InputError(
                f"Items × sites come to {rows:,}, over the limit of {MAX_PATCHES:,}; use fewer "
                "items, layers or regions."
            )
        return plan

    @property
    def items(self) -> list[PatchItem]:
        return self.source.chosen

    @property
    def passes(self) -> int:
        return len(self.items[0].exchanges)

    @property
    def rows_per_item(self) -> int:
        cells = self.design.screened or len(self.cells)
        return self.passes * len(DIRECTIONS[self.design.direction]) * cells

    @cached_property
    def batch_size(self) -> int:
        """How many items run together: about one of the engine's batches."""
        swapping = self.swapping
        exchange = max((item.exchanges[0] for item in self.items), key=lambda e: len(e.base.ids))
        places = [(exchange.positions(r, swapping.pieces) or [()])[0] for r in swapping.regions]
        starts = [own[0] if own and self.model.causal else 0 for own in places]
        run = self.rows_per_item * (len(exchange.base.ids) - np.mean(starts))
        held = self.passes * len(swapping.windows) * sum(map(len, places))  # clean activations
        most = self.model.engine.batch_tokens // max(run, held, 2 * self.source.longest)
        return even_batch(len(self.items), most)

    def _settings(self) -> dict[str, Any]:
        design = self.design
        return {
            "component": design.component,
            "mode": design.mode,
            "pieces": design.pieces,
            "layers": self.layers,
            "patched_regions": self.source.regions,
            "subspaces": list(dict.fromkeys([WHOLE, *(cell.subspace for cell in self.cells)])),
            "rank": (design.rank or 1) if "das" in design.methods else None,
            "neurons": design.screened,
            "seed": design.source.seed,
        }

    def _paths(self) -> dict[str, Any]:
        design = self.design
        return {
            "sites": [str(site) for site in design.sites],
            "direction": design.direction,
            "window": design.window,
            "to": sorted(design.to),
        }

    def identity(self) -> dict[str, Any]:
        """What must be equal for two commands to be the same run."""
        labels = [(item.pair.labels, item.fold) for item in self.items]
        items = self.source.identity()
        # The order of the keys enters the mark of the subspaces that a run has stored.
        return {
            "command": "patch",
            **{key: items[key] for key in ("model", "precision")},
            **self._settings(),
            **items,
            "labels": digest(labels if self.design.learned else None),
            **({"held_out": "every form"} if self.leak else {}),
            "matrices": self.given.hashes,
            **{key: x for key, x in self._paths().items() if x not in ([], NOISING, 1)},
        }

    def released_fault(self) -> str | None:
        """What the first release got wrong about these items, if anything."""
        texts = (pair.text for pair in self.design.source.written)
        if altered := alteration(texts, self.model.tokenizer.all_special_tokens):
            return altered
        return self.leak and (
            f"let its folds leak: they learned from {self.leak!r} while they scored the same word, "
            "or what looks like another form of it"
        )

    def warnings(self) -> Iterator[str]:
        yield from self.given.warnings
        lengths = {len(item.base.ids) for item in self.items}
        if EACH_TOKEN in self.design.regions and len(lengths) > 1:
            yield (
                f"The prompts have {min(lengths)} to {max(lengths)} tokens. Positions count from the "
                "start, so one may hold different parts of different prompts."
            )

    def description(self) -> dict[str, Any]:
        source = self.design.source
        record = {
            "task": source.task,
            "chat": source.chat,
            "regions": self.source.named,
            "passes": self.passes,
            "lacks_wrong": not all(all(x.base.answers) for x in self.items),
            "cells": [cell.stored for cell in self.cells] if self.design.screened else None,
        }
        return {"patch": self._settings() | self._paths() | record}
