"""Learning each site's subspaces: one for every fold of the items, and one from all, to keep."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import safetensors
import torch
from torch import Tensor

from causalprobe.engine.compute import map_threads
from causalprobe.engine.passes import Activations, Passes, Replace, every_token
from causalprobe.engine.sites import Site
from causalprobe.files.destination import Destination
from causalprobe.hashing import digest, generator
from causalprobe.patching.arms import Cell, FittedSubspace
from causalprobe.patching.held_out import FROM_ALL, TrainingItems
from causalprobe.patching.items import PatchPlan
from causalprobe.patching.screen import clean_batches
from causalprobe.patching.swaps import Swaps
from causalprobe.progress import note, progress
from causalprobe.prompts.donors import PatchItem, Prompt
from causalprobe.prompts.scoring import Scoring
from causalprobe.runs.folder import Manifest
from causalprobe.subspaces.files import read_tensors, save_tensors
from causalprobe.subspaces.learning import class_means, das, difference_of_means, leace
from causalprobe.subspaces.subspace import Subspace

FROM_LABELS = {"means": difference_of_means, "leace": leace}
Fits = dict[int, FittedSubspace]  # by fold


class Example(NamedTuple):
    """One exchange at one cell."""

    item: PatchItem
    control: bool
    base: Prompt
    positions: np.ndarray
    clean: Tensor  # (positions, D), as is the donor's
    donor: Tensor


def _examples(batches: Sequence[Swaps], cell: Cell) -> Iterator[Example]:
    for swaps in batches:
        for exchange, own in enumerate(zip(swaps.items, swaps.control, swaps.bases, strict=True)):
            if len(tokens := swaps.tokens(exchange, cell.region)):
                clean, donor = swaps.clean[cell.site][tokens], swaps.donor[cell.site][tokens]
                yield Example(*own, swaps.position[tokens], clean, donor)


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
    means = space.project(class_means(x, classes, len(names)))
    return FittedSubspace(space, dict(zip(names, means, strict=True)))


def _das(
    plan: PatchPlan, site: Site, examples: Sequence[Example], streams: dict, key: tuple
) -> FittedSubspace:
    """`streams` has each prompt's below the site, by its ids, so that no step runs those blocks."""
    model = plan.model
    if all(torch.equal(e.clean, e.donor) for e in examples):  # so there is no gradient
        nothing = torch.zeros(0, model.width, dtype=torch.float64)
        return FittedSubspace(Subspace(nothing, nothing.T))

    def logit_differences(batch: np.ndarray, basis: Tensor) -> Tensor:
        chosen, basis = [examples[index] for index in batch], basis.to(model.device)
        ids = [e.base.ids for e in chosen]
        stream = torch.cat([streams[x] for x in ids])
        resume = Replace(_stream_before(site), *every_token(ids), stream)
        swap = Replace(
            site,
            np.repeat(np.arange(len(chosen)), [len(e.positions) for e in chosen]),
            np.concatenate([e.positions for e in chosen]),
            torch.cat([e.donor for e in chosen]),
            subspace=Subspace(basis.T, basis),
        )
        # A control's donor leaves the base's answer right.
        signs = basis.new_tensor([1 if e.control else -1 for e in chosen])
        return signs * Scoring(model, [e.base for e in chosen]).run([resume, swap])[0]

    shape, rng = (model.width, plan.design.rank or 1), generator(plan.design.source.seed, *key)
    return FittedSubspace(das(logit_differences, len(examples), shape, rng))


def _stream_before(site: Site) -> Site:
    return Site("resid", site.depth - 1)


def _file(dataset: str, cell: Cell) -> str:
    """The user's names stand in it only where they are safe in any file system."""
    dataset, region = (
        name if re.fullmatch(r"[a-z0-9_-]{1,40}", name) else digest(name)[:8]
        for name in (dataset, cell.region)
    )
    return f"subspaces/{cell.subspace}-{dataset}-layer{cell.site.layer}-{region}.safetensors"


class Learner:
    def __init__(
        self, plan: PatchPlan, training: TrainingItems, to: Destination, begun: Manifest | None
    ) -> None:
        self.plan, self.training, self.to = plan, training, to
        # The run may have recorded a fingerprint of an earlier version.
        recorded = {"model": begun["identity"].get("model")} if begun else {}
        self.run = digest(plan.identity() | recorded)
        self.cells = [cell for cell in plan.cells if cell.subspace in plan.design.learned]

    def files(self) -> list[str]:
        return [_file(dataset, cell) for dataset in self.training for cell in self.cells]

    def _fits(
        self, dataset: str, cell: Cell, examples: Sequence[Example]
    ) -> Iterator[FittedSubspace | None]:
        """Each fold's, or None where it has nothing to learn from."""
        model, streams = self.plan.model, {}
        if cell.subspace == "das" and (ids := [e.base.ids for e in examples]):
            read = Activations(_stream_before(cell.site), *every_token(ids))
            (x,) = model.engine.run(Passes(ids, reads=[read]))
            streams = dict(zip(ids, x.split([*map(len, ids)]), strict=True))

        def fit(fold: int) -> FittedSubspace | None:
            orders = {self.plan.items[index].order for index in self.training[dataset][fold]}
            own = [e for e in examples if e.item.order in orders]
            if own and cell.subspace == "das":
                return _das(self.plan, cell.site, own, streams, (dataset, *cell.stored, fold))
            return _from_labels(cell.subspace, own) if own else None

        return map_threads(fit, self.training[dataset], model.threads)

    def _save(self, dataset: str, cell: Cell, fits: Fits) -> None:
        tensors: dict[str, Tensor] = {}
        for fold, fit in fits.items():
            prefix = "" if fold == FROM_ALL else f"fold{fold}."
            tensors |= {f"{prefix}read": fit.space.read, f"{prefix}write": fit.space.write}
            tensors |= {f"{prefix}class.{name}": x for name, x in fit.classes.items()}
        metadata = {
            "layer": str(cell.site.layer),
            "component": self.plan.design.component,
            "region": cell.region,
            "fingerprint": self.plan.model.fingerprint,
            "dataset": dataset,
            "run": self.run,
            "folds": json.dumps([fold for fold in fits if fold != FROM_ALL]),
        }
        with self.to.staging() as stage:
            save_tensors(stage / _file(dataset, cell), tensors, metadata)

    def _stored(self, dataset: str, cell: Cell) -> Fits:
        """What this run learned before it was stopped."""
        try:
            tensors, metadata = read_tensors(self.to.folder / _file(dataset, cell))
        except (OSError, safetensors.SafetensorError):
            return {}
        if (metadata.get("run"), metadata.get("dataset")) != (self.run, dataset):
            return {}
        fits = {}
        for fold in json.loads(metadata["folds"]):
            prefix = f"fold{fold}."
            own = {x.removeprefix(prefix): tensors[x] for x in tensors if x.startswith(prefix)}
            space = Subspace(own.pop("read"), own.pop("write"))
            fits[fold] = FittedSubspace(space, {x.removeprefix("class."): own[x] for x in own})
        return fits

    def learn(self) -> dict[tuple[str, Cell], Fits]:
        """By dataset and cell."""
        learned = {key: self._stored(*key) for key in product(self.training, self.cells)}
        for dataset, folds in self.training.items():
            if not (missing := [cell for cell in self.cells if not learned[dataset, cell]]):
                continue
            pool = [self.plan.items[index] for index in folds[FROM_ALL]]
            batches = list(clean_batches(self.plan, pool, "Reading examples"))
            fewest = min(filter(None, map(len, folds.values())))
            note(
                f"Learning subspaces for {dataset} in {len(folds) - 1} folds, each from at "
                f"least {fewest:,} items."
            )
            with progress("Learning subspaces (fits)", len(missing) * len(folds)) as advance:
                for cell in missing:
                    fits, examples = learned[dataset, cell], list(_examples(batches, cell))
                    for fold, fit in zip(folds, self._fits(dataset, cell, examples), strict=True):
                        fits |= {fold: fit} if fit else {}
                        advance(1)
                    if fits and fits[FROM_ALL].space.rank:
                        self._save(dataset, cell, fits)
        return learned
