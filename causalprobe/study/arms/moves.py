"""Every arm of I items that share a probe: the hidden vectors that replace their distractors."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from causalprobe.engine.batch import sent
from causalprobe.hashing import generator
from causalprobe.study import arms
from causalprobe.study.arms.definitions import RANDOM_MOVE, Intervention, Points, unit
from causalprobe.subspaces.subspace import Subspace, inside_random_subspace


def mirrored_draws(
    keys: Sequence[tuple], radii: Sequence[float], draws: int, rank: int, rate: float
) -> tuple[np.ndarray, np.ndarray]:
    """S (keys, radii·draws, rank) and k (keys, radii·draws, 1). Draws 2j and 2j + 1 are S and −S.

    Each pair takes one row of its stream, so asking for more draws keeps the first ones.
    """
    shape = (draws + 1) // 2, rank + 2
    z = np.array([generator(*key, float(r)).standard_normal(shape) for key in keys for r in radii])
    z = z.repeat(2, axis=1)[:, :draws]
    S = z[..., :rank] / np.linalg.norm(z[..., :rank], axis=-1, keepdims=True)
    S[:, 1::2] *= -1
    exponential = (z[..., rank:] ** 2).sum(-1) / 2  # χ² on two degrees of freedom, halved
    k = np.minimum(1, exponential / rate)
    return S.reshape(len(keys), -1, rank), k.reshape(len(keys), -1, 1)


class Clean(NamedTuple):
    """The items' hidden vectors with no intervention, each (I, 1, W) in float64."""

    s: Tensor
    v: Tensor
    d: Tensor
    twin: Tensor
    subject_twin: Tensor


@dataclass(frozen=True)
class Moves:
    """n draws of one arm. Its vectors are d_h + `shift`, and d_h + `shift` + `swap` when swapped."""

    intervention: str
    control: bool
    radius: np.ndarray  # (n,)
    draw: np.ndarray  # (n,)
    shift: Tensor  # (I, n, W)
    swap: Tensor  # (I, 1, W): the twin's complement less the distractor's

    def vectors(self, d: Tensor) -> Tensor:
        """(I, 2n, W): each draw as the paper runs it, then swapped."""
        moved = d + self.shift
        return torch.stack([moved, moved + self.swap], dim=2).flatten(1, 2)


def _length(x: Tensor) -> Tensor:
    return x.norm(dim=-1, keepdim=True)


@dataclass(frozen=True)
class Grid:
    """The arms, radii and draws that every item runs."""

    targeted: Sequence[Intervention]
    radii: int
    draws: int
    seed: int
    match: str
    cone_rate: float
    scale: float = 1.0  # what one unit of radius is, as a squared distance in the subspace
    rivals: Sequence[str] = ()

    def radii_of(self, arm: Intervention) -> list[float]:
        return arms.radii_of(arm.name, arm.radii, self.radii)

    @property
    def rows_per_item(self) -> int:
        targeted = controls = sum(len(self.radii_of(arm)) for arm in self.targeted)
        drawn = self.draws * (len(self.radii_of(RANDOM_MOVE)) + targeted + controls)
        undrawn = len(set(arms.UNTARGETED) - {RANDOM_MOVE.name}) + len(self.rivals)
        return 2 * (drawn + undrawn)  # each also swapped

    def moves(
        self,
        items: Sequence[tuple[str, str]],
        clean: Clean,
        space: Subspace,
        rivals: Mapping[str, Tensor] | None = None,
    ) -> Iterator[Moves]:
        """An item is its dataset and name, which with the seed decide its every draw.

        `rivals` are the shifts of those arms.
        """
        s, v, d, twin = space.project(torch.stack([clean.s, clean.v, clean.d, clean.twin]))
        swap = space.complement(clean.twin - clean.d)

        def fixed(name: str, shift: Tensor, swap: Tensor = swap) -> Moves:
            return Moves(name, False, np.zeros(1), np.zeros(1, int), shift, swap)

        def draws(arm: Intervention, control: bool, rank: int = space.rank) -> list[Tensor]:
            keys = [(self.seed, *item, arm.name, control) for item in items]
            arrays = mirrored_draws(keys, self.radii_of(arm), self.draws, rank, self.cone_rate)
            return [sent(x, d) for x in arrays]

        def control(arm: Intervention, step: Tensor) -> Tensor:
            """Random shifts that are as long as the targeted steps."""
            if space.rank == 1:  # on a line, one of a mirrored pair would be the step itself
                direction = space.complement(draws(arm, True, swap.shape[-1])[0])
            else:
                direction = space.lift(draws(arm, True)[0])
            if self.match == "hidden" or space.rank == 1:
                direction, step = unit(direction), space.lift(step)
            return _length(step) * direction

        yield fixed(arms.IDENTITY, torch.zeros_like(swap))
        for arm in (RANDOM_MOVE, *self.targeted):
            radius = np.repeat(self.radii_of(arm), self.draws)
            draw = np.arange(len(radius)) % self.draws
            r = sent(radius[:, None] * self.scale, d)
            step = arm.of_items(Points(s, v, d, twin, r, *draws(arm, False))) - d
            yield Moves(arm.name, False, radius, draw, space.lift(step), swap)
            if arm is not RANDOM_MOVE:
                yield Moves(arm.name, True, radius, draw, control(arm, step), swap)

        yield fixed(arms.SWAP_SUBSPACE, space.lift(twin - d))
        steps = torch.cat([clean.twin, clean.s], dim=1) - clean.d
        inside = [
            inside_random_subspace(own, space.rank, generator(self.seed, *item, "random subspace"))
            for item, own in zip(items, steps, strict=True)
        ]
        to_twin, to_subject = torch.stack(inside).split(1, dim=1)
        outside = clean.twin - clean.d - to_twin
        yield fixed(arms.SWAP_RANDOM, to_twin, outside)
        yield fixed(arms.MATCH_RANDOM, unit(to_subject) * _length(space.lift(s - d)), outside)
        yield from (fixed(name, shift) for name, shift in (rivals or {}).items())
        yield fixed(
            arms.SWAP_SUBJECT, torch.zeros_like(swap)
        )  # the sampler swaps the subject itself
