"""Every arm of one item: the hidden vectors that replace its distractor."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from causalprobe.hashing import generator
from causalprobe.study import arms
from causalprobe.study.arms.definitions import RANDOM_MOVE, Intervention, Points, unit
from causalprobe.subspaces.subspace import Subspace, inside_random_subspace


def mirrored_draws(
    key: tuple[object, ...], radii: Sequence[float], draws: int, rank: int, rate: float
) -> tuple[np.ndarray, np.ndarray]:
    """S (radii·draws, rank) and k (radii·draws, 1). Draws 2j and 2j + 1 are S and −S.

    Each pair takes one row of its stream, so asking for more draws keeps the first ones.
    """
    pairs = (draws + 1) // 2
    z = np.stack([generator(*key, float(r)).standard_normal((pairs, rank + 2)) for r in radii])
    z = z.repeat(2, axis=1)[:, :draws]
    S = z[..., :rank] / np.linalg.norm(z[..., :rank], axis=-1, keepdims=True)
    S[:, 1::2] *= -1
    exponential = (z[..., rank:] ** 2).sum(-1) / 2  # χ² on two degrees of freedom, halved
    return S.reshape(-1, rank), np.minimum(1, exponential / rate).reshape(-1, 1)


@dataclass(frozen=True)
class Clean:
    """An item's hidden vectors with no intervention, each (W,) in float64."""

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
    shift: Tensor  # (n, W)
    swap: Tensor  # (W,): the twin's complement less the distractor's
    swaps_subject: bool = False  # whether the subject's vector is its twin's meanwhile

    def vectors(self, d: Tensor) -> Tensor:
        """(2n, W): each draw as the paper runs it, then swapped."""
        return torch.stack([d + self.shift, d + self.shift + self.swap], dim=1).flatten(0, 1)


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

    def radii_of(self, arm: Intervention) -> list[float]:
        radii = [0.0] if arm.radii is None else arms.spaced_radii(arm.radii, self.radii)
        return [*radii, *arms.FAR_RADII] if arm.name == arms.BASELINE else radii

    @property
    def rows_per_item(self) -> int:
        targeted = controls = sum(len(self.radii_of(arm)) for arm in self.targeted)
        drawn = self.draws * (len(self.radii_of(RANDOM_MOVE)) + targeted + controls)
        undrawn = len(set(arms.UNTARGETED) - {RANDOM_MOVE.name})
        return 2 * (drawn + undrawn)  # each also swapped

    def moves(self, item: tuple[str, str], clean: Clean, space: Subspace) -> Iterator[Moves]:
        """`item` is its dataset and name, which with the seed decide every draw."""
        s, v, d, twin = space.project(torch.stack([clean.s, clean.v, clean.d, clean.twin]))
        swap = space.complement(clean.twin - clean.d)

        def fixed(name: str, shift: Tensor, swap: Tensor = swap) -> Moves:
            return Moves(name, False, np.zeros(1), np.zeros(1, int), shift[None], swap)

        def draws(arm: Intervention, control: bool, rank: int = space.rank) -> list[Tensor]:
            key = (self.seed, *item, arm.name, control)
            arrays = mirrored_draws(key, self.radii_of(arm), self.draws, rank, self.cone_rate)
            return [torch.from_numpy(x).to(d) for x in arrays]

        def control(arm: Intervention, step: Tensor) -> Tensor:
            """Random shifts that are as long as the targeted steps."""
            if space.rank == 1:  # on a line, one of a mirrored pair would be the step itself
                direction = space.complement(draws(arm, True, len(swap))[0])
            else:
                direction = space.lift(draws(arm, True)[0])
            if self.match == "hidden" or space.rank == 1:
                direction, step = unit(direction), space.lift(step)
            return step.norm(dim=1, keepdim=True) * direction

        yield fixed(arms.IDENTITY, torch.zeros_like(swap))
        for arm in (RANDOM_MOVE, *self.targeted):
            radius = np.repeat(self.radii_of(arm), self.draws)
            draw = np.arange(len(radius)) % self.draws
            r = torch.from_numpy(radius * self.scale).to(d)[:, None]
            # Copies, so that a user's function cannot change what later arms are given.
            step = (
                arm(Points(s.clone(), v.clone(), d.clone(), twin.clone(), r, *draws(arm, False)))
                - d
            )
            yield Moves(arm.name, False, radius, draw, space.lift(step), swap)
            if arm is not RANDOM_MOVE:
                yield Moves(arm.name, True, radius, draw, control(arm, step), swap)

        yield fixed(arms.SWAP_SUBSPACE, space.lift(twin - d))
        to_twin, to_subject = inside_random_subspace(
            torch.stack([clean.twin, clean.s]) - clean.d,
            space.rank,
            generator(self.seed, *item, "random subspace"),
        )
        outside = clean.twin - clean.d - to_twin
        yield fixed(arms.SWAP_RANDOM, to_twin, outside)
        yield fixed(arms.MATCH_RANDOM, unit(to_subject) * space.lift(s - d).norm(), outside)
        yield replace(fixed(arms.SWAP_SUBJECT, torch.zeros_like(swap)), swaps_subject=True)
