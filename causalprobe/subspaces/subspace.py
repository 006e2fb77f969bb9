"""A subspace of the hidden space, with the maps into it and back."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from causalprobe.engine.batch import sent
from causalprobe.errors import InputError

RANK_TOLERANCE = 1e-5  # singular values below this share of the largest are float32 noise


def _oblique_inverse(B: np.ndarray, along: np.ndarray, name: str) -> np.ndarray:
    """The right inverse of B whose columns lie in the span of `along`."""
    overlap = B @ along
    least = RANK_TOLERANCE * np.linalg.norm(B, 2) * np.linalg.norm(along, 2)
    if along.shape[1] != len(B) or np.linalg.matrix_rank(overlap, tol=least) < len(B):
        raise InputError(
            f"{name} makes no projection: its read and write must be of one rank, and what is "
            "written must be readable."
        )
    return along @ np.linalg.inv(overlap)


@dataclass(frozen=True)
class Subspace:
    """`read` gives a vector's coordinates in the subspace, and `write` a vector that has them.

    So read·write is the identity, and write·read a projection, which may be oblique. For a probe
    they are B and its pseudo-inverse B⁺. Both are float64, so that a control's δ ties with its
    targeted draw's.
    """

    read: Tensor  # (rank, W), of full row rank
    write: Tensor  # (W, rank)

    @classmethod
    def of(
        cls, matrix: np.ndarray, along: np.ndarray | None = None, name: str = "The probe"
    ) -> "Subspace":
        """The subspace that `matrix` reads, written `along` (W, rank) if it is oblique.

        A deficient matrix is replaced by one of full rank that gives the same distances.
        Otherwise part of each random move would point where no hidden vector can go.
        """
        B = matrix.astype(np.float64)
        _, sigma, rows = np.linalg.svd(B, full_matrices=False)
        rank = int((sigma > RANK_TOLERANCE * sigma[0]).sum())
        if rank == B.shape[1]:
            raise InputError(
                f"{name} has full rank ({rank}), so nothing lies outside its subspace and there is "
                "nothing to compare it with; use one of lower rank."
            )
        if rank < len(B):
            B = sigma[:rank, None] * rows[:rank]
        write = np.linalg.pinv(B) if along is None else _oblique_inverse(B, along, name)
        return cls(torch.from_numpy(B), torch.from_numpy(write))

    @property
    def rank(self) -> int:
        return len(self.read)

    def to(self, device: torch.device) -> "Subspace":
        return Subspace(self.read.to(device), self.write.to(device))

    def project(self, x: Tensor) -> Tensor:
        """Bx: (..., W) -> (..., rank)."""
        return x @ self.read.T

    def lift(self, y: Tensor) -> Tensor:
        """B⁺y: (..., rank) -> (..., W)."""
        return y @ self.write.T

    def complement(self, x: Tensor) -> Tensor:
        """x⊥ = x − B⁺Bx."""
        return x - self.lift(self.project(x))


def inside_random_subspace(x: Tensor, rank: int, rng: np.random.Generator) -> Tensor:
    """The part of each row of x (n, W), in float64, inside one uniformly random subspace."""
    G = rng.standard_normal((rank, x.shape[1]))
    # In NumPy, since two threads can crash torch's first call of CUDA's solver (pytorch#90613).
    basis, inverse = sent(G, x), sent(np.linalg.inv(G @ G.T), x)
    return x @ basis.T @ inverse @ basis
