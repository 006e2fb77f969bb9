"""What is read off the clean passes before any patch: mean activations, and promising neurons."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from causalprobe.engine.compute import map_threads
from causalprobe.engine.passes import Gradients
from causalprobe.engine.sites import Site
from causalprobe.errors import InputError
from causalprobe.patching.arms import Cell
from causalprobe.patching.items import PatchPlan
from causalprobe.patching.swaps import Swapping, Swaps
from causalprobe.progress import progress
from causalprobe.prompts.donors import PatchItem
from causalprobe.prompts.scoring import Scoring


def clean_batches(plan: PatchPlan, items: Sequence[PatchItem], label: str) -> Iterator[Swaps]:
    size = plan.batch_size
    batches = [items[start : start + size] for start in range(0, len(items), size)]
    results = map_threads(partial(Swaps, plan.model, plan.swapping), batches, plan.model.threads)
    with progress(f"{label} (items)", len(items)) as advance, closing(results):
        for batch, swaps in zip(batches, results, strict=True):
            yield swaps
            advance(len(batch))


def _add(sums: dict[Site, Tensor], site: Site, plan: PatchPlan, swaps: Swaps, x: Tensor) -> None:
    """Add the swapped tokens' (m, D) to the site's sums, (datasets, R, D)."""
    shape = len(plan.swapping.datasets), len(swaps.regions), x.shape[1]
    index = torch.tensor(swaps.dataset), torch.tensor(swaps.region)
    total = sums.setdefault(site, torch.zeros(shape, dtype=torch.float64))
    total.index_put_(index, x.cpu().double(), accumulate=True)


def with_means(plan: PatchPlan) -> Swapping:
    """They are over a dataset's bases and donors alike, so that a mean favours neither."""
    sums: dict[Site, Tensor] = {}
    counts = np.zeros((len(plan.swapping.datasets), len(plan.swapping.regions), 1))
    for swaps in clean_batches(plan, plan.items, "Averaging"):
        np.add.at(counts, (swaps.dataset, swaps.region), 2)
        for site, clean in swaps.clean.items():
            _add(sums, site, plan, swaps, clean + swaps.donor[site])
    means = {site: total / torch.tensor(counts) for site, total in sums.items()}
    return replace(plan.swapping, means=means)


def screen_neurons(plan: PatchPlan, items: Sequence[PatchItem]) -> list[Cell]:
    """Those with the largest mean effect in any dataset, to first order: gradient × change."""
    means: dict[Site, Tensor] = {}
    sizes = Counter(item.pair.dataset for item in items)
    for swaps in clean_batches(plan, items, "Screening neurons"):
        if not len(swaps.exchange):
            continue
        reads = [Gradients(site, swaps.exchange, swaps.position) for site in swaps.clean]
        slopes = Scoring(plan.model, swaps.bases).slopes(reads)
        weights = np.where(swaps.control, -1, 1) / [sizes[x.pair.dataset] for x in swaps.items]
        for (site, clean), slope in zip(swaps.clean.items(), slopes, strict=True):
            effects = (slope * (swaps.target[site] - clean)).cpu()
            _add(means, site, plan, swaps, effects * torch.tensor(weights[swaps.exchange, None]))
    if not means:
        raise InputError("No item that screens neurons has any of these regions before its answer.")
    largest: dict[Cell, float] = {}
    for site, effects in means.items():
        for region, own in zip(plan.swapping.regions, effects.abs().amax(0), strict=True):
            for neuron in own.argsort(descending=True)[: plan.design.screened].tolist():
                largest[Cell(replace(site, unit=neuron), region)] = float(own[neuron])
    chosen = sorted(largest, key=largest.__getitem__, reverse=True)[: plan.design.screened]
    return sorted(chosen, key=lambda cell: cell.stored)
