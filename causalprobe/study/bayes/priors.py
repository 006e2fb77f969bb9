"""Priors, and the map from the scale they are normal on to A6's parameters."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from causalprobe.errors import InputError


@dataclass(frozen=True)
class Prior:
    """Normal(mean, sd) for the datasets' centre, and HalfNormal(between) for their spread."""

    mean: float
    sd: float
    between: float

    def __post_init__(self) -> None:
        if not (
            np.isfinite([self.mean, self.sd, self.between]).all() and min(self.sd, self.between) > 0
        ):
            raise InputError("A prior needs a finite mean, and sd and between above 0.")


@dataclass(frozen=True)
class Priors:
    alpha: Prior = Prior(-3, 2, 1)  # on logit α
    epsilon: Prior = Prior(-2.5, 2, 1)  # on logit ε
    ceiling: Prior = Prior(0, 1.5, 1)  # on logit c
    gamma: Prior = Prior(0.25, 0.5, 0.2)  # on γ itself, unbounded so that data can contradict A4
    alpha_ratio: Prior = Prior(0, 0.5, 0.2)  # on log α_a/α
    Delta: Prior = Prior(-3, 2.5, 0.5)  # on the logit of the share of 1 − Δ lost at each radius

    def scaled(self, factor: float) -> "Priors":
        """Every prior `factor` times as wide."""
        priors = {f.name: getattr(self, f.name) for f in fields(self)}
        return Priors(
            **{
                n: replace(p, sd=p.sd * factor, between=p.between * factor)
                for n, p in priors.items()
            }
        )


@dataclass(frozen=True)
class Shape:
    """The rows of the model's one parameter matrix: α, ε, c, γ, then the arms, then the radii."""

    datasets: int
    arms: int
    radii: int

    @property
    def rows(self) -> int:
        return 4 + self.arms + self.radii

    def table(self, priors: Priors) -> np.ndarray:
        """Mean, sd and between, (3, rows)."""
        p = priors
        rows = [
            p.alpha,
            p.epsilon,
            p.ceiling,
            p.gamma,
            *[p.alpha_ratio] * self.arms,
            *[p.Delta] * self.radii,
        ]
        return np.array([[row.mean, row.sd, row.between] for row in rows], float).T

    def draw(self, priors: Priors, size: int, rng: np.random.Generator) -> np.ndarray:
        """The matrix from its prior, (rows, datasets, size)."""
        mean, sd, between = self.table(priors)[:, :, None, None]
        centre, spread = rng.standard_normal((2, self.rows, 1, size))
        z = rng.standard_normal((self.rows, self.datasets, size))
        return mean + sd * centre + between * np.abs(spread) * (z - z.mean(1, keepdims=True))

    def parameters(self, link: Any, relaxed: Any, lib: Any = np) -> dict[str, Any]:
        """link (rows, datasets, ...) -> A6's parameters; `lib` is NumPy or pytensor.tensor.

        `relaxed` is 1, or 0 for the paper's ε = 0 and c = 1. It is a number so that one compiled
        model serves both. The data show only Δ·(c − base), so a free c fixes the last Δ at 1.
        """
        alpha, epsilon, ceiling = (1 / (1 + lib.exp(-link[row])) for row in range(3))
        kept = lib.exp(-lib.cumsum(lib.log1p(lib.exp(link[4 + self.arms :])), axis=0))
        last = (np.arange(self.radii) == self.radii - 1).reshape(-1, *[1] * (link.ndim - 1))
        return {
            "alpha": alpha,
            "epsilon": relaxed * epsilon,
            "ceiling": 1 - relaxed * (1 - ceiling),
            "gamma": link[3],
            "alpha_ratio": lib.exp(link[4 : 4 + self.arms]),
            "Delta": 1 - kept * (1 - relaxed * last),
        }
