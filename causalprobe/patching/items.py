"""From a design and a model to the items, the sites and the record that identifies the run."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from causalprobe.engine.language_model import LanguageModel
from causalprobe.errors import InputError
from causalprobe.hashing import digest
from causalprobe.patching.arms import Cell
from causalprobe.patching.design import PatchDesign
from causalprobe.patching.given import GivenSpaces, given_spaces
from causalprobe.patching.held_out import held_out_folds
from causalprobe.patching.settings import STRUCTURAL, TESTED_NEURONS, WHOLE
from causalprobe.patching.stored import MAX_PATCHES
from causalprobe.patching.swaps import Swapping, site_of
from causalprobe.prompts.donors import PatchItem, choose_items
from causalprobe.prompts.factors import PAIR, dataset_factors
from causalprobe.prompts.pairs import PromptPair
from causalprobe.prompts.released import alteration, tidied
from causalprobe.runs.folder import Manifest
from causalprobe.settings import ANSWER, EVERY_TOKEN, LEARNED
from causalprobe.subspaces.folds import Fold, Keys


def _layers(design: PatchDesign, model: LanguageModel, begun: Manifest | None) -> list[int]:
    possible = range(design.component != "residual", model.layers + 1)
    if outside := [layer for layer in design.layers if layer not in possible]:
        raise InputError(
            f"For the component {design.component}, {model.name} has layers {possible[0]} to "
            f"{possible[-1]}, not {outside[0]}."
        )
    layers = sorted(set(design.layers or possible))
    was_general = begun is not None and begun.get("model", {}).get("path") == "general"
    if was_general and design.component == "residual" and not design.layers:
        layers.pop()  # the release could not patch such a model's last layer
    for layer in layers:
        model.engine.require(site_of(model, design.component, layer))
    return layers


def _named_regions(pairs: Sequence[PromptPair]) -> list[str]:
    """In the order of the texts, with the answer last."""
    names = dict.fromkeys(name for pair in pairs for name in pair.regions)
    return sorted(names, key=lambda name: name == ANSWER)


def _regions(design: PatchDesign, causal: bool) -> tuple[list[str], list[str]]:
    """Those that the texts name, and those to patch."""
    named = _named_regions(design.rows or [next(iter(design.pairs(causal)))])
    if unknown := [name for name in design.regions if name not in (*named, EVERY_TOKEN)]:
        raise InputError(
            f"No item has the region {unknown[0]} (there are: {', '.join(named)}, {EVERY_TOKEN})."
        )
    return named, list(dict.fromkeys(design.regions or named))


def _sentences(item: PatchItem) -> tuple:
    """In plain values, so that no class's `repr` enters a stored identity."""
    prompts = [prompt for e in item.exchanges for prompt in (e.base, e.donor)]
    tokens = [(prompt.ids, prompt.readout, prompt.answers) for prompt in prompts]
    return item.pair.dataset, tidied(item.pair.text), tokens


@dataclass(frozen=True, eq=False)
class PatchPlan:
    design: PatchDesign
    model: LanguageModel
    swapping: Swapping
    named_regions: list[str]
    given: GivenSpaces
    items: list[PatchItem]  # by dataset and length, since sentences of one length run together
    dropped: pd.DataFrame
    leak: str | None = None  # a word that the folds hold out only as a form of another

    @classmethod
    def of(
        cls, design: PatchDesign, model: LanguageModel, begun: Manifest | None = None
    ) -> "PatchPlan":
        """`begun` is the manifest of the run that is being resumed."""
        layers = _layers(design, model, begun)
        if (design.rank or 1) >= model.width:
            raise InputError(f"The rank must be below the model's width, {model.width}.")
        named, regions = _regions(design, model.causal)
        pairs = design.pairs(model.causal)
        items, dropped = choose_items(pairs, design.count, model, regions, design.pieces)
        items.sort(key=lambda item: (item.pair.dataset, len(item.exchanges[0].base.ids)))
        swapping = Swapping(design.component, layers, regions, design.pieces)
        plan = cls(
            design,
            model,
            swapping,
            named,
            given_spaces(design, model, layers, begun),
            items,
            dropped,
        )
        if not any(
            e.positions(r, design.pieces) for i in items for e in i.exchanges for r in regions
        ):
            raise InputError(f"No usable item has {regions[0]} in both its base and its donor.")
        if (rows := len(items) * plan.rows_per_item) > MAX_PATCHES:
            raise InputError(
                f"Items × sites come to {rows:,}, over the limit of {MAX_PATCHES:,}; use fewer "
                "items, layers or regions."
            )
        dataset_factors(plan.table, named, design.clusters)  # a slip is named before any work
        return plan

    @cached_property
    def table(self) -> pd.DataFrame:
        """items.csv."""
        rows = []
        for item in self.items:
            pair = item.pair
            both = sorted(pair.write(donor=x, donor_answer=x).text for x in (False, True))
            row = pair.levels(causal=self.model.causal) | {PAIR: " | ".join(both)}
            if STRUCTURAL in self.design.methods:
                row["probe"] = f"seed-{item.order % self.given.probes}"
            rows.append(row)
        table = pd.DataFrame(rows).fillna("")
        return table.assign(**{name: "" for name in self.named_regions if name not in table})

    def folds(
        self, dataset: str, split: Callable[[Keys, Keys], list[Fold]]
    ) -> tuple[list[Fold], str | None]:
        """As `held_out_folds`, with indices among the dataset's own items."""
        factors = dataset_factors(self.table, self.named_regions, self.design.clusters)[dataset]
        indices = self.datasets()[dataset]
        pairs = [self.items[index].pair for index in indices]
        rows = self.table.iloc[indices].to_dict("records")
        has_lemmas = self.design.task is not None
        return held_out_folds(pairs, rows, factors.varying, split, has_lemmas=has_lemmas)

    def datasets(self) -> dict[str, np.ndarray]:
        """The indices of each one's items."""
        return dict(self.table.groupby("dataset", sort=False).indices)

    def without(self, reasons: dict[int, str]) -> "PatchPlan":
        """The plan less some items, by index."""
        rows = [
            (self.items[i].pair.dataset, self.items[i].pair.text, x) for i, x in reasons.items()
        ]
        dropped = pd.DataFrame([*self.dropped.to_numpy(), *rows], columns=self.dropped.columns)
        items = [item for index, item in enumerate(self.items) if index not in reasons]
        return replace(self, items=items, dropped=dropped)

    @property
    def methods(self) -> list[str]:
        return [name for name in self.design.methods if name in LEARNED]

    def cells(self) -> list[Cell]:
        """With the whole vector first at each site. Neurons' cells come from screening instead."""
        heads = self.swapping.component == "heads"
        units = range(self.model.config.num_attention_heads) if heads else [None]
        return [
            Cell(layer, region, unit, name)
            for layer, region, unit in product(self.swapping.layers, self.swapping.regions, units)
            for name in (WHOLE, *self.methods, *(n for n, at in self.given.spaces if at == layer))
        ]

    @property
    def neurons(self) -> int | None:
        screened = self.swapping.component == "neurons"
        return (self.design.neurons or TESTED_NEURONS) if screened else None

    @property
    def passes(self) -> int:
        return len(self.items[0].exchanges)

    @property
    def rows_per_item(self) -> int:
        return self.passes * (self.neurons or len(self.cells()))

    def batches(self, items: Sequence[PatchItem]) -> list[Sequence[PatchItem]]:
        size = self.batch_size
        return [items[start : start + size] for start in range(0, len(items), size)]

    @property
    def longest(self) -> int:
        exchanges = (exchange for item in self.items for exchange in item.exchanges)
        return max(len(prompt.ids) for e in exchanges for prompt in (e.base, e.donor))

    @cached_property
    def batch_size(self) -> int:
        """How many items run together: about one of the engine's batches."""
        swapping = self.swapping
        exchange = max((item.exchanges[0] for item in self.items), key=lambda e: len(e.base.ids))
        places = [(exchange.positions(r, swapping.pieces) or [()])[0] for r in swapping.regions]
        starts = [own[0] if own and self.model.causal else 0 for own in places]
        run = self.rows_per_item * (len(exchange.base.ids) - np.mean(starts))
        held = self.passes * len(swapping.layers) * sum(map(len, places))  # clean activations
        most = max(1, self.model.engine.batch_tokens // max(run, held, 2 * self.longest))
        return math.ceil(
            len(self.items) / math.ceil(len(self.items) / most)
        )  # all of about one size

    def _settings(self) -> dict[str, Any]:
        design, swapping = self.design, self.swapping
        return {
            "component": swapping.component,
            "mode": design.mode,
            "pieces": swapping.pieces,
            "layers": list(swapping.layers),
            "patched_regions": list(swapping.regions),
            "subspaces": list(dict.fromkeys(cell.subspace for cell in self.cells())),
            "rank": (design.rank or 1) if "das" in design.methods else None,
            "neurons": self.neurons,
            "seed": design.seed,
        }

    def identity(self) -> dict[str, Any]:
        """What must be equal for two commands to be the same run."""
        labels = [(item.pair.labels, item.fold) for item in self.items] if self.methods else None
        return {
            "command": "patch",
            "model": self.model.fingerprint,
            "precision": self.model.precision,
            **self._settings(),
            "items": len(self.items),
            "start_token": bool(self.model.start),
            "sentences": digest([_sentences(item) for item in self.items]),
            "labels": digest(labels),
            **({"held_out": "every form"} if self.leak else {}),
            "matrices": self.given.hashes,
        }

    def released_fault(self) -> str | None:
        """What the first release got wrong about these items, if anything."""
        texts = (pair.text for pair in self.design.rows or ())
        if altered := alteration(texts, self.model.tokenizer.all_special_tokens):
            return altered
        return self.leak and (
            f"let its folds leak: they learned from {self.leak!r} while they scored the same word, "
            "or what looks like another form of it"
        )

    def _warnings(self) -> list[str]:
        warnings = [*self.given.warnings, self.model.caution]
        if respaced := [item.pair for item in self.items if item.pair.is_respaced]:
            examples = (respaced[0].write(donor=False, donor_answer=x).text for x in (False, True))
            warnings.append(
                f"In {len(respaced):,} of the items, a space was added before an answer that is a "
                "word, or left out before one that is a punctuation mark, as in "
                f"{' and '.join(repr(text[-60:]) for text in examples)}. Write {{answer:s|ed}} to "
                "join an ending to a word, and {answer: it| .} to keep a space."
            )
        return list(dict.fromkeys(filter(None, warnings)))

    def description(self, cells: Sequence[Cell]) -> dict[str, Any]:
        record = {"task": self.design.task, "regions": self.named_regions, "passes": self.passes}
        return {
            "patch": self._settings() | record | {"cells": cells if self.neurons else None},
            "warnings": self._warnings(),
            "items": len(self.items),
            "dropped": len(self.dropped),
        }
