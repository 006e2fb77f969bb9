"""The paper's interventions (§3.4, §3.6), each a function from `Points` to d′."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from causalprobe.arguments import checks_types
from causalprobe.errors import InputError
from causalprobe.study.arms import BASELINE, MATCH_SUBJECT, PAPER_RADII


@dataclass(frozen=True)
class Points:
    """What an intervention is given for one item and n draws, in the probe's subspace."""

    s: Tensor  # the subject, (rank,)
    v: Tensor  # the masked verb, (rank,)
    d: Tensor  # the distractor, (rank,)
    twin: Tensor  # the distractor in the other number, (rank,)
    r: Tensor  # the radius, a signed squared distance, (n, 1)
    S: Tensor  # uniform on the unit sphere, in mirrored pairs, (n, rank)
    k: Tensor  # min(1, Exponential(λ)), equal within a pair, (n, 1)

    @property
    def root_r(self) -> Tensor:
        """The signed √r: squared distances are the ones that match the tree's."""
        return self.r.sign() * self.r.abs().sqrt()


@checks_types
@dataclass(frozen=True)
class Intervention:
    """A targeted arm. `move` returns d′, (n, rank) or (rank,); `radii` are its lowest and highest."""

    name: str
    move: Callable[[Points], Tensor]
    radii: tuple[float, float] | None = None

    def __call__(self, points: Points) -> Tensor:
        moved = torch.as_tensor(self.move(points)).to(points.S)
        if moved.shape not in (points.S.shape, points.d.shape, (1, *points.d.shape)):
            raise InputError(
                f"The intervention {self.name} returned shape {tuple(moved.shape)}, "
                f"where d′ needs {tuple(points.S.shape)} or {tuple(points.d.shape)}."
            )
        return moved.expand_as(points.S)

    def of_items(self, p: Points) -> Tensor:
        """d′ (I, n, rank), where `p` has I items: s is (I, 1, rank), and S is (I, n, rank)."""
        if self in (RANDOM_MOVE, *TARGETED):  # these broadcast
            return self.move(p).expand_as(p.S)
        # Copies, so that a user's function cannot change what it or another is given later.
        vectors = torch.cat([p.s, p.v, p.d, p.twin], dim=1)
        each = zip(vectors, p.S, p.k, strict=True)
        return torch.stack(
            [self(Points(s, v, d, twin, p.r.clone(), S, k)) for (s, v, d, twin), S, k in each]
        )


def unit(x: Tensor) -> Tensor:
    return torch.nn.functional.normalize(x, dim=-1)


def baseline(p: Points) -> Tensor:
    return p.d + p.root_r * p.S


def match_subject(p: Points) -> Tensor:
    return p.s


def verb_spherical(p: Points) -> Tensor:
    return p.v + p.root_r * p.S


def subject_spherical(p: Points) -> Tensor:
    return p.s + p.root_r * p.S


def _cone(p: Points, toward: Tensor) -> Tensor:
    """v + √r·û + √k·√r·q̂, with û the axis from v and q the part of S at right angles to it."""
    axis = unit(toward - p.v)
    q = p.S - (p.S * axis).sum(-1, keepdim=True) * axis
    return p.v + p.root_r * (axis + p.k.sqrt() * unit(q))


def subject_verb_conical(p: Points) -> Tensor:
    return _cone(p, p.s)


def distractor_verb_conical(p: Points) -> Tensor:
    return _cone(p, p.d)


def as_intervention(move: Intervention | Callable[[Points], Tensor]) -> Intervention:
    """A bare function is an arm named after it, with the paper's radii if it has any."""
    if isinstance(move, Intervention):
        return move
    name = getattr(move, "__name__", "custom").replace("_", "-")
    return Intervention(name, move, PAPER_RADII.get(name))


RANDOM_MOVE = Intervention(BASELINE, baseline, PAPER_RADII[BASELINE])
CONES = tuple(map(as_intervention, (subject_verb_conical, distractor_verb_conical)))
TARGETED = (
    Intervention(MATCH_SUBJECT, match_subject),
    *map(as_intervention, (verb_spherical, subject_spherical)),
    *CONES,
)
