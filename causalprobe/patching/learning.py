"""Learning each site's subspaces: one for every fold of the items, and one from all, to keep."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import safetensors
import torch
from torch import Tensor

from causalprobe.engine.compute import map_threads
from causalprobe.engine.passes import Activations, Passes, Replace, every_token
from causalprobe.engine.sites import Site
from causalprobe.errors import InputError
from causalprobe.files.destination import Destination
from causalprobe.hashing import digest, generator
from causalprobe.patching.arms import Cell, FittedSubspace
from causalprobe.patching.items import PatchPlan
from causalprobe.patching.screen import clean_batches
from causalprobe.patching.swaps import Place, site_of
from causalprobe.progress import note, progress
from causalprobe.prompts.donors import PatchItem, Prompt
from causalprobe.prompts.pairs import PromptPair
from causalprobe.prompts.scoring import Scoring
from causalprobe.settings import ANSWER
from causalprobe.subspaces.files import read_tensors, save_tensors
from causalprobe.subspaces.folds import cross_folds
from causalprobe.subspaces.learning import class_means, das, difference_of_means, leace
from causalprobe.subspaces.subspace import Subspace

POOL = 600  # the most items of a dataset to train on, since their activations are held in memory
FROM_ALL = -1  # the fold that trains on the whole pool, and scores no item
FROM_LABELS = {"means": difference_of_means, "leace": leace}
TrainingItems = dict[str, dict[int, set[int]]]  # by dataset and fold, the items' `order`


@dataclass(frozen=True)
class Example:
    """One exchange at one place. Each tensor is (P, D)."""

    item: PatchItem
    control: bool
    base: Prompt
    positions: np.ndarray
    clean: Tensor
    donor: Tensor
    target: Tensor
    stream: Tensor | None = None  # (T, W), where DAS resumes the base's pass


def _check_labels(dataset: str, pairs: Sequence[PromptPair]) -> None:
    counts = {len({"label", "donor_label"} & set(pair.columns)) for pair in pairs}
    if counts not in ({0}, {2}):
        raise InputError(f"In {dataset}, give every row a label and a donor_label, or none.")
    if all(len(set(pair.labels)) == 1 for pair in pairs):
        raise InputError(f"In {dataset}, no row's donor_label differs from its label.")
    changes = {
        frozenset((n, x) for n, x in pair.regions.items() if n != ANSWER and x[0] != x[1]): pair
        for pair in pairs
    }
    for change, pair in changes.items():
        if counts == {0} and change and frozenset((n, x[::-1]) for n, x in change) in changes:
            raise InputError(
                f"{dataset} holds both directions of {pair.text[:80]!r}, so the differences between "
                "base and donor would cancel; add the columns label and donor_label."
            )


def with_folds(plan: PatchPlan) -> tuple[PatchPlan, TrainingItems]:
    """The plan with each item in a fold, and the items that each fold may learn from."""
    items, leak = list(plan.items), None
    training: TrainingItems = {}
    for dataset, indices in plan.datasets().items():
        if set(plan.methods) & set(FROM_LABELS):
            _check_labels(dataset, [items[index].pair for index in indices])
        orders = np.array([items[index].order for index in indices])
        folds, leaked = plan.folds(dataset, partial(cross_folds, pool=orders < POOL))
        leak = leak or leaked
        if sum(len(fold.scored) for fold in folds if len(fold.training)) < max(2, len(indices) / 2):
            raise InputError(
                f"Most items of {dataset} share a word or template with all the others, so a learned "
                "subspace cannot be scored on unseen ones; add items, or name fewer --clusters."
            )
        training[dataset] = {FROM_ALL: set(orders[orders < POOL].tolist())}
        for number, fold in enumerate(folds):
            training[dataset][number] = set(orders[fold.training].tolist())
            for index in indices[fold.scored]:
                items[index] = replace(items[index], fold=number)
    return replace(plan, source=replace(plan.source, chosen=items), leak=leak), training


def _from_labels(method: str, examples: Sequence[Example]) -> FittedSubspace:
    sides = [
        (label, x)
        for e in examples
        for label, x in zip(e.item.labels, (e.clean, e.donor), strict=True)
    ]
    names = sorted({label for label, _ in sides})
    x = torch.cat([x for _, x in sides]).cpu()
    classes = torch.tensor([names.index(label) for label, x in sides for _ in x])
    space = FROM_LABELS[method](x, classes)
    return FittedSubspace(
        space, dict(zip(names, space.project(class_means(x, classes, len(names))), strict=True))
    )


def _stream_before(site: Site) -> Site:
    return Site("resid", site.depth - 1)


def _file(dataset: str, cell: Cell) -> str:
    """The user's names stand in it only where they are safe in any file system."""
    dataset, region = (
        name if re.fullmatch(r"[a-z0-9_-]{1,40}", name) else digest(name)[:8]
        for name in (dataset, cell.region)
    )
    return f"subspaces/{cell.subspace}-{dataset}-layer{cell.layer}-{region}.safetensors"


class Learner:
    def __init__(
        self, plan: PatchPlan, training: TrainingItems, to: Destination, fingerprint: str
    ) -> None:
        """`fingerprint` is the model's as the run recorded it, which may be of an earlier version."""
        self.plan, self.training, self.to = plan, training, to
        self.run = digest(plan.identity() | {"model": fingerprint})
        self.cells = [cell for cell in plan.cells(plan.swapping) if cell.subspace in plan.methods]

    def files(self) -> list[str]:
        return [_file(dataset, cell) for dataset in self.training for cell in self.cells]

    def _examples(self, dataset: str) -> dict[Place, list[Example]]:
        plan, examples = self.plan, defaultdict(list)
        items = [i for i in plan.items if i.pair.dataset == dataset and i.order < POOL]
        for swaps in clean_batches(plan, plan.swapping, items, "Reading examples"):
            for exchange, region in dict.fromkeys(zip(swaps.exchange, swaps.region, strict=True)):
                own = np.flatnonzero((swaps.exchange == exchange) & (swaps.region == region))
                item, base = swaps.items[swaps.item[exchange]], swaps.bases[exchange]
                for layer in plan.swapping.layers:
                    vectors = (x[layer][own] for x in (swaps.clean, swaps.donor, swaps.target))
                    examples[layer, plan.swapping.regions[region]].append(
                        Example(item, swaps.control[exchange], base, swaps.position[own], *vectors)
                    )
        return examples

    def _with_streams(self, site: Site, examples: Sequence[Example]) -> list[Example]:
        """So that no step of DAS runs the blocks below the site again."""
        ids = [e.base.ids for e in examples]
        read = Activations(_stream_before(site), *every_token(ids))
        streams = self.plan.model.engine.run(Passes(ids, reads=[read]))[0].split([*map(len, ids)])
        return [replace(e, stream=x) for e, x in zip(examples, streams, strict=True)]

    def _das(self, site: Site, examples: Sequence[Example], *key: object) -> FittedSubspace:
        model, design = self.plan.model, self.plan.design
        if all(torch.equal(e.clean, e.target) for e in examples):  # so there is no gradient
            nothing = torch.zeros(0, model.width, dtype=torch.float64)
            return FittedSubspace(Subspace(nothing, nothing.T))

        def log_odds(batch: np.ndarray, basis: Tensor) -> Tensor:
            chosen, basis = [examples[index] for index in batch], basis.to(model.device)
            bases, ids = [e.base for e in chosen], [e.base.ids for e in chosen]
            swap = Replace(
                site,
                np.repeat(np.arange(len(chosen)), [len(e.positions) for e in chosen]),
                np.concatenate([e.positions for e in chosen]),
                torch.cat([e.target for e in chosen]),
                subspace=Subspace(basis.T, basis),
            )
            streams = torch.cat([e.stream for e in chosen if e.stream is not None])
            edits = [Replace(_stream_before(site), *every_token(ids), streams), swap]
            # A control's donor leaves the base's answer right.
            signs = basis.new_tensor([1 if e.control else -1 for e in chosen])
            return signs * Scoring(model, bases).run(edits)[0]

        shape = model.width, design.rank or 1
        return FittedSubspace(
            das(log_odds, len(examples), shape, generator(design.source.seed, *key))
        )

    def _fits(
        self, dataset: str, cell: Cell, examples: Sequence[Example]
    ) -> Iterator[tuple[int, FittedSubspace | None]]:
        site = site_of(self.plan.model, self.plan.swapping.component, cell.layer)
        if cell.subspace == "das":
            examples = self._with_streams(site, examples)

        def fit(fold: int) -> tuple[int, FittedSubspace | None]:
            own = [e for e in examples if e.item.order in self.training[dataset][fold]]
            if own and cell.subspace == "das":
                return fold, self._das(site, own, dataset, *cell, fold)
            return fold, _from_labels(cell.subspace, own) if own else None

        return map_threads(fit, self.training[dataset], self.plan.model.threads)

    def _save(self, dataset: str, cell: Cell, fits: dict[int, FittedSubspace]) -> None:
        tensors: dict[str, Tensor] = {}
        for fold, fit in fits.items():
            prefix = "" if fold == FROM_ALL else f"fold{fold}."
            tensors |= {f"{prefix}read": fit.space.read, f"{prefix}write": fit.space.write}
            tensors |= {f"{prefix}class.{name}": x for name, x in fit.classes.items()}
        metadata = {
            "layer": str(cell.layer),
            "component": self.plan.swapping.component,
            "region": cell.region,
            "fingerprint": self.plan.model.fingerprint,
            "dataset": dataset,
            "run": self.run,
            "folds": json.dumps([fold for fold in fits if fold != FROM_ALL]),
        }
        with self.to.staging() as stage:
            save_tensors(stage / _file(dataset, cell), tensors, metadata)

    def _stored(self, dataset: str, cell: Cell) -> dict[int, FittedSubspace] | None:
        """What this run learned before it was stopped."""
        try:
            tensors, metadata = read_tensors(self.to.folder / _file(dataset, cell))
        except (OSError, safetensors.SafetensorError):
            return None
        if (metadata.get("run"), metadata.get("dataset")) != (self.run, dataset):
            return None
        fits = {}
        for fold in json.loads(metadata["folds"]):
            own = {
                n.partition(".")[2]: x for n, x in tensors.items() if n.startswith(f"fold{fold}.")
            }
            space = Subspace(own.pop("read"), own.pop("write"))
            fits[fold] = FittedSubspace(
                space, {name.removeprefix("class."): x for name, x in own.items()}
            )
        return fits

    def learn(self, dataset: str) -> dict[tuple[str, Cell], dict[int, FittedSubspace]]:
        learned = {cell: fits for cell in self.cells if (fits := self._stored(dataset, cell))}
        if missing := [cell for cell in self.cells if cell not in learned]:
            examples, folds = self._examples(dataset), self.training[dataset]
            missing = [cell for cell in missing if cell.place in examples]
            fewest = min(len(orders) for orders in folds.values() if orders)
            note(
                f"Learning subspaces for {dataset} in {len(folds) - 1} folds, each from at "
                f"least {fewest:,} items."
            )
            with progress("Learning subspaces (fits)", len(missing) * len(folds)) as advance:
                for cell in missing:
                    learned[cell] = {}
                    for fold, fit in self._fits(dataset, cell, examples[cell.place]):
                        learned[cell] |= {} if fit is None else {fold: fit}
                        advance(1)
                    if learned[cell][FROM_ALL].space.rank:
                        self._save(dataset, cell, learned[cell])
        return {(dataset, cell): fits for cell, fits in learned.items()}
