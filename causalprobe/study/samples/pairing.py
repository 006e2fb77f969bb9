"""What a reader must be told of rows that lack a partner, or that may be doubled."""

from collections.abc import Iterator

import numpy as np

from causalprobe.study import arms
from causalprobe.study.samples.means import Arm, ItemMeans


def _partners(arm: Arm, present: dict[Arm, int]) -> Iterator[Arm]:
    """A kind of partner is expected only if the table has it somewhere for this intervention."""
    same = [other for other in present if other.intervention == arm.intervention]
    if any(other.swapped != arm.swapped for other in same):
        yield arm._replace(swapped=not arm.swapped)
    if arm.control or any(other.control for other in same):
        yield arm._replace(control=not arm.control)


def _absent_arms(means: ItemMeans) -> Iterator[str]:
    lacking = {}
    for dataset, columns in means.items.groupby("dataset").indices.items():
        has = means.counts[:, columns].any(1)
        if absent := [arm for arm, row in means.arms.items() if not has[row]]:
            lacking[dataset] = absent[0]
    if lacking and means.counts.any():
        dataset, arm = next(iter(lacking.items()))
        yield (
            f"{len(lacking)} of {means.items['dataset'].nunique()} datasets lack some arms, as "
            f"{dataset} lacks {arm.intervention} rows at radius {arm.radius:g}. A result for all "
            "datasets covers only those that have the arms it needs."
        )


def pairing_notes(means: ItemMeans) -> list[str]:
    counts = means.counts
    identity = [row for arm, row in means.arms.items() if arm.intervention == arms.IDENTITY]
    no_identity = ~counts[identity].any(0) & bool(identity)
    alone = uneven = 0
    for arm, row in means.arms.items():
        lacks, surplus = no_identity.copy(), np.zeros_like(counts[row])
        for partner in _partners(arm, means.arms):
            theirs = counts[means.arms[partner]] if partner in means.arms else 0
            lacks |= theirs == 0
            surplus = np.maximum(surplus, counts[row] - theirs)
        alone += int(counts[row][lacks].sum())
        uneven += int(surplus[~lacks].sum())
    notes = list(_absent_arms(means))
    if (counts[identity] > 1).any() and not means.mixed:
        notes.append(
            "Some items have several identity rows, which are averaged as draws. If the table joins "
            "several layers, models or runs, analyse each alone."
        )
    if alone:
        notes.append(
            f"{alone:,} of {counts.sum():,} rows cannot be paired: their item lacks the matching "
            "swapped, control or identity row. They are left out of the comparisons that need it."
        )
    if uneven:
        notes.append(
            f"{uneven:,} rows are draws that their swapped or control partner lacks; each arm is "
            "averaged over the draws it has."
        )
    return notes
