"""`match-subject`'s rivals: moves that go as far, and might do as much without the probe's tree."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from causalprobe.engine.batch import sent
from causalprobe.study import arms
from causalprobe.study.arms.definitions import unit
from causalprobe.study.arms.moves import Clean
from causalprobe.subspaces.subspace import Subspace


def rival_shifts(
    names: Sequence[str],
    clean: Clean,
    space: Subspace,
    lent: np.ndarray | None,
    components: np.ndarray | None,
) -> dict[str, Tensor]:
    """What each arm adds to the distractor's hidden vector, (I, 1, W).

    `lent` (I, 2, W) is another item's distractor, and the other items' mean of s − d.
    """
    whole = clean.s - clean.d
    step = space.project(whole)

    def inside(direction: Tensor) -> Tensor:
        return space.lift(unit(direction) * step.norm(dim=-1, keepdim=True))

    def outside(direction: Tensor) -> Tensor:
        return unit(direction) * space.lift(step).norm(dim=-1, keepdim=True)

    shifts = {
        arms.AWAY_SUBJECT: inside(-step),
        arms.MATCH_COMPLEMENT: outside(space.complement(whole)),
    }
    if lent is not None:
        other, role = sent(lent, whole).split(1, dim=1)
        role = unit(space.project(role))
        shifts[arms.MATCH_OTHER] = inside(space.project(other - clean.d))
        shifts[arms.MATCH_ROLE] = inside(role)
        shifts[arms.MATCH_RESIDUAL] = inside(step - (step * role).sum(-1, keepdim=True) * role)
    if components is not None:
        top = sent(components[: space.rank], whole).double()
        shifts[arms.MATCH_PCA] = outside(whole @ top.T @ top)
    return {name: shifts[name] for name in names}
