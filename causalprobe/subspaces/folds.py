"""Splitting items so that those scored share no word or template with those learned from.

Factors cross, so folds cannot be dealt out one factor at a time without leaving little to learn
from. Instead a fold grows by the items that cost it the fewest training items.
"""

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

ENOUGH = 100  # training items; more would sharpen a subspace less than further folds would cost


@dataclass(frozen=True)
class Fold:
    scored: np.ndarray  # indices of items
    training: np.ndarray


def _incidence(keys: Sequence[Collection[Hashable]]) -> sparse.csr_array:
    """(items, keys)."""
    codes: dict[Hashable, int] = {}
    columns = [codes.setdefault(key, len(codes)) for own in keys for key in own]
    rows = np.repeat(np.arange(len(keys)), [len(own) for own in keys])
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)))


def _growing(has: sparse.csr_array, waiting: np.ndarray, pool: np.ndarray) -> Iterator[Fold]:
    """Ever larger folds of the `waiting` items, each with the part of `pool` that it leaves."""
    taken, scored = np.zeros(has.shape[1]), np.zeros_like(waiting)
    training = pool
    while (rest := waiting & ~scored).any():
        cost = has @ ((1 - taken) * (has.T @ training))
        cheapest = np.where(rest, cost, np.inf).argmin()
        scored = scored | (rest & (cost <= 0))
        scored[cheapest] = True
        taken = (has.T @ scored > 0).astype(float)
        scored |= waiting & (has @ (1 - taken) == 0)
        training = pool & (has @ taken == 0)
        yield Fold(np.flatnonzero(scored), np.flatnonzero(training))


def cross_folds(keys: Sequence[Collection[Hashable]], pool: np.ndarray) -> list[Fold]:
    """Each item in one fold, whose training items, from `pool`, have none of the fold's `keys`.

    A fold keeps a third of the pool as training items, or half of what its first item leaves if that is
    less. Every item needs at least one key.
    """
    has, waiting, folds = _incidence(keys), np.ones(len(keys), bool), []
    while waiting.any():
        stages = _growing(has, waiting, pool)
        fold = next(stages)
        least = min(ENOUGH, pool.sum() / 3, len(fold.training) / 2)
        for larger in stages:
            if len(larger.training) < least or not len(fold.training):
                break
            fold = larger
        folds.append(fold)
        waiting[fold.scored] = False
    return folds


def halves(keys: Sequence[Collection[Hashable]]) -> Fold:
    """Two parts with no key in common, the smaller as large as it can be made."""
    everything = np.ones(len(keys), bool)
    stages = _growing(_incidence(keys), everything, everything)
    best = next(stages)
    for fold in stages:
        if len(fold.training) <= min(len(best.scored), len(best.training)):
            break
        best = fold
    return best
