"""Subspaces learned from examples: x (n, W), and each row's class, counted from 0."""

import math
from collections.abc import Callable

import numpy as np
import torch
from sklearn.covariance import OAS
from torch import Tensor
from torch.nn import functional

from causalprobe.subspaces.subspace import RANK_TOLERANCE, Subspace

DAS_STEPS = 64
DAS_BATCH = 4
DAS_RATE = 0.25  # about the largest angle, in radians, by which one step turns a direction
# (examples, basis (W, rank)) -> each example's logit difference, with that subspace patched
PatchedLogitDifference = Callable[[np.ndarray, Tensor], Tensor]


def class_means(x: Tensor, classes: Tensor, count: int) -> Tensor:
    """(count, W), less the mean of all; 0 for a class with no example."""
    members = functional.one_hot(classes, count).T.double()
    x = x.double()
    return members @ (x - x.mean(0)) / members.sum(1, keepdim=True).clamp(min=1)


def difference_of_means(x: Tensor, classes: Tensor) -> Subspace:
    """The span of the differences between the classes' means."""
    means = class_means(x, classes, int(classes.max()) + 1)
    _, sigma, rows = torch.linalg.svd(means, full_matrices=False)
    basis = rows[sigma > RANK_TOLERANCE * x.norm(dim=1).median()]
    return Subspace(basis, basis.T)


def leace(x: Tensor, classes: Tensor) -> Subspace:
    """What LEACE erases (Belrose et al. 2023): M(MᵀΣ⁻¹M)⁻¹MᵀΣ⁻¹, where M spans the classes' means.

    It writes along the means, and reads past their noise. Σ is shrunk, since n is seldom above W.
    """
    if not (means := difference_of_means(x, classes)).rank:
        return means
    M = means.write.numpy()
    whitened = np.linalg.solve(OAS(store_precision=False).fit(x.double().numpy()).covariance_, M)
    return Subspace(torch.from_numpy(np.linalg.solve(whitened.T @ M, whitened.T)), means.write)


def das(
    logit_difference: PatchedLogitDifference,
    examples: int,
    shape: tuple[int, int],
    rng: np.random.Generator,
) -> Subspace:
    """Distributed alignment search (Geiger et al. 2024): the basis, of `shape` (W, rank), whose
    patch best brings about the donor's answer."""
    scale = 1 / math.sqrt(shape[0])
    free = torch.tensor(scale * rng.standard_normal(shape), dtype=torch.float32, requires_grad=True)
    optimizer = torch.optim.Adam([free], lr=DAS_RATE * scale)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / DAS_STEPS)
    epochs = math.ceil(DAS_STEPS * DAS_BATCH / examples)
    order = np.concatenate([rng.permutation(examples) for _ in range(epochs)])
    for batch in order[: DAS_STEPS * DAS_BATCH].reshape(DAS_STEPS, DAS_BATCH):
        optimizer.zero_grad()
        with torch.enable_grad():
            functional.softplus(-logit_difference(batch, torch.linalg.qr(free).Q)).mean().backward()
        optimizer.step()
        schedule.step()
        with torch.no_grad():  # a longer vector would turn more slowly
            free /= free.norm(dim=0)
    basis = torch.linalg.qr(free.detach().double()).Q
    return Subspace(basis.T, basis)
