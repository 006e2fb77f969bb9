"""What is read off the clean passes before any patch: mean activations, and promising neurons."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from causalprobe.engine.compute import map_threads
from causalprobe.engine.passes import Gradients
from causalprobe.errors import InputError
from causalprobe.patching.arms import Cell
from causalprobe.patching.items import PatchPlan
from causalprobe.patching.settings import WHOLE
from causalprobe.patching.swaps import Place, Swapping, Swaps, site_of
from causalprobe.progress import progress
from causalprobe.prompts.donors import PatchItem
from causalprobe.prompts.scoring import Scoring
from causalprobe.subspaces.folds import halves


def clean_batches(
    plan: PatchPlan, swapping: Swapping, items: Sequence[PatchItem], label: str
) -> Iterator[Swaps]:
    results = map_threads(
        partial(swapping.read, plan.model), plan.batches(items), plan.model.threads
    )
    with progress(f"{label} (items)", len(items)) as advance, closing(results):
        for swaps in results:
            yield swaps
            advance(len(swaps.items))


def mean_activations(plan: PatchPlan, swapping: Swapping) -> dict[tuple[str, Place], Tensor]:
    """Over a dataset's bases and donors alike, so that the mean favours neither."""
    sums: dict[tuple[str, Place], Tensor] = defaultdict(lambda: torch.zeros(()))
    counts: Counter[tuple[str, Place]] = Counter()
    for swaps in clean_batches(plan, swapping, plan.items, "Averaging"):
        groups = swaps.groups(swapping.regions)
        for layer in swaps.clean:
            both = (swaps.clean[layer] + swaps.donor[layer]).cpu().double()
            for (dataset, region), tokens in groups.items():
                key = dataset, (layer, region)
                sums[key] = sums[key] + both[tokens].sum(0)
                counts[key] += 2 * len(tokens)
    return {key: total / counts[key] for key, total in sums.items()}


def split_for_screening(plan: PatchPlan) -> tuple[list[PatchItem], PatchPlan]:
    """The items to screen neurons on, and the plan for testing them on others."""
    screened, leak = [], None
    reasons: dict[int, str] = {}
    for dataset, indices in plan.datasets().items():
        (parts,), leaked = plan.folds(dataset, lambda keys, bars: [halves(keys, bars)])
        leak = leak or leaked
        if min(len(parts.scored), len(parts.training)) < 2:
            raise InputError(
                f"The items of {dataset} cannot be split into two parts that share no word or "
                "template, one to screen neurons and one to test them; add items, or name fewer "
                "--clusters."
            )
        screened += [plan.items[index] for index in indices[parts.training]]
        untested = np.delete(indices, parts.scored)
        reasons |= dict.fromkeys(
            untested, "it shares a word or template across the split for neurons"
        )
        reasons |= dict.fromkeys(indices[parts.training], "it was used to screen neurons")
    return screened, replace(plan, source=plan.source.without(reasons), leak=leak)


def screen_neurons(plan: PatchPlan, swapping: Swapping, items: Sequence[PatchItem]) -> list[Cell]:
    """Those with the largest mean effect in any dataset, to first order: gradient × change."""
    sums: dict[tuple[str, Place], Tensor] = defaultdict(lambda: torch.zeros(()))
    sizes = Counter(item.pair.dataset for item in items)
    sites = [site_of(plan.model, swapping.component, layer) for layer in swapping.layers]
    for swaps in clean_batches(plan, swapping, items, "Screening neurons"):
        reads = [Gradients(site, swaps.exchange, swaps.position) for site in sites]
        slopes = Scoring(plan.model, swaps.bases).slopes(reads)
        signs = torch.tensor(np.where(swaps.control[swaps.exchange, None], -1, 1))
        groups = swaps.groups(swapping.regions)
        for layer, slope in zip(swapping.layers, slopes, strict=True):
            effects = signs * (slope * (swaps.target[layer] - swaps.clean[layer])).cpu()
            for (dataset, region), tokens in groups.items():
                key = dataset, (layer, region)
                sums[key] = sums[key] + effects[tokens].sum(0) / sizes[dataset]
    largest: dict[Cell, float] = {}
    for (_, place), effects in sums.items():
        top = effects.abs().topk(min(plan.neurons or 0, len(effects)))
        for size, neuron in zip(top.values.tolist(), top.indices.tolist(), strict=True):
            cell = Cell(*place, neuron, WHOLE)
            largest[cell] = max(size, largest.get(cell, 0))
    return sorted(sorted(largest, key=largest.__getitem__, reverse=True)[: plan.neurons])
