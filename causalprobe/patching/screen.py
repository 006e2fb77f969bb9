"""What is read off the clean passes before any patch: mean activations, and promising neurons."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np
import torch
from torch import Tensor

from causalprobe.engine.compute import map_threads
from causalprobe.engine.patcher import Patcher
from causalprobe.errors import InputError
from causalprobe.patching.arms import Cell
from causalprobe.patching.items import PatchPlan
from causalprobe.patching.settings import WHOLE
from causalprobe.patching.swaps import Passes, Place, Swapping
from causalprobe.progress import progress
from causalprobe.prompts.donors import PatchItem
from causalprobe.subspaces.folds import halves


def clean_batches(
    plan: PatchPlan, swapping: Swapping, patcher: Patcher, items: Sequence[PatchItem], label: str
) -> Iterator[list[Passes]]:
    def work(batch: Sequence[PatchItem]) -> list[Passes]:
        return list(swapping.passes(patcher, batch))

    results = map_threads(work, plan.batches(items), plan.model.threads)
    with progress(f"{label} (items)", len(items)) as advance, closing(results):
        for batch in results:
            yield batch
            advance(len(batch) // plan.passes)


def mean_activations(plan: PatchPlan, patcher: Patcher) -> dict[tuple[str, Place], Tensor]:
    """Over a dataset's bases and donors alike, so that the mean favours neither."""
    sums: dict[tuple[str, Place], Tensor] = defaultdict(lambda: torch.zeros(()))
    counts: Counter[tuple[str, Place]] = Counter()
    for batch in clean_batches(plan, plan.swapping, patcher, plan.items, "Averaging"):
        for passes in batch:
            for place, swap in passes.swaps.items():
                key = passes.item.pair.dataset, place
                sums[key] = sums[key] + (swap.clean + swap.donor).sum(0).cpu().double()
                counts[key] += 2 * len(swap.positions)
    return {key: total / counts[key] for key, total in sums.items() if counts[key]}


def split_for_screening(plan: PatchPlan) -> tuple[list[PatchItem], PatchPlan]:
    """The items to screen neurons on, and the plan for testing them on others."""
    keys, screened = plan.keys(), []
    reasons: dict[int, str] = {}
    for dataset, indices in plan.datasets().items():
        parts = halves([keys[index] for index in indices])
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
    return screened, plan.without(reasons)


def screen_neurons(
    plan: PatchPlan, swapping: Swapping, patcher: Patcher, items: Sequence[PatchItem]
) -> list[Cell]:
    """Those with the largest mean effect in any dataset, to first order: gradient × change."""
    sums: dict[tuple[str, Place], Tensor] = defaultdict(lambda: torch.zeros(()))
    sizes = Counter(item.pair.dataset for item in items)
    for batch in clean_batches(plan, swapping, patcher, items, "Screening neurons"):
        slopes = patcher.batched(
            lambda prompts: patcher.taps.gradients(prompts, swapping.layers),
            [passes.base.prompt for passes in batch],
        )
        for passes, slope in zip(batch, slopes, strict=True):
            dataset = passes.item.pair.dataset
            weight = (-1 if passes.control else 1) / sizes[dataset]
            for place, swap in passes.swaps.items():
                effects = (slope[swap.layer][list(swap.positions)] * swap.change).sum(0)
                sums[dataset, place] = sums[dataset, place] + weight * effects.cpu()
    largest: dict[Cell, float] = {}
    for (_, place), effects in sums.items():
        top = effects.abs().topk(min(plan.neurons or 0, len(effects)))
        for size, neuron in zip(top.values.tolist(), top.indices.tolist(), strict=True):
            cell = Cell(*place, neuron, WHOLE)
            largest[cell] = max(size, largest.get(cell, 0))
    return sorted(sorted(largest, key=largest.__getitem__, reverse=True)[: plan.neurons])
