"""The multilevel regression. For contrast j of item i, in dataset k:

    y_ij = μ_jk + s_jk(μ_jk)·(template_j + subject_j + distractor_j + probe_j + e_ij)

The items are skewed, so their spread s moves with their mean, as a shifted gamma's does. The crossed
effects are integrated out (strata.py). Priors, links and observations are all data.
"""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import ZeroSumTransform

from causalprobe.study.analysis.bayes.equation import LINKS

FACTOR_SD = 0.5  # of the half-normal prior on a factor's σ, where the items' whole spread is 1
LEAST_VARIANCE = 1e-6  # of an item's; without it, a stratum with no scatter has no posterior
MOST_BEND = 0.5


def packed(data: Mapping[str, np.ndarray]) -> np.ndarray:
    """All the data as one vector: nutpie's cost, to compile and to step, grows with their number."""
    return np.concatenate([x.ravel() for x in data.values()], dtype=float)


def _unpacked(shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Any]:
    ends = np.cumsum([prod(shape) for shape in shapes.values()])
    vector = pm.Data("data", np.ones(ends[-1]), shape=(ends[-1],))
    return {
        name: vector[end - prod(shape) : end].reshape(shape)
        for (name, shape), end in zip(shapes.items(), ends, strict=True)
    }


def _times(matrix: Any, x: Any) -> Any:
    """matrix @ x, spelled out, since Numba is slow to compile calls to BLAS."""
    return (x[None] * matrix[:, :, None]).sum(1)


def _by_dataset(data: dict[str, Any], contrasts: int, datasets: int, priors: int) -> Any:
    """Each parameter on its prior's scale, (contrast, dataset): the datasets inform each other.

    `smoothing` whitens the Gaussian process that the curve's centre and offsets follow in log δ.
    """
    link = data["start"] + _times(data["centre_axes"], pm.Flat("centre", shape=(contrasts, 1)))
    standard = (link - data["prior_mean"]) / data["prior_sd"]
    if datasets > 1:
        # Rayleigh. A half-normal favours 0, and so lends a noisy dataset the others' precision.
        spread = pm.Weibull("spread", 2, np.sqrt(2), shape=(priors, 1))
        tau = _times(data["prior_between"], spread)
        # Centred where the data pin each dataset down (τ ≫ resolution) and non-centred where they
        # do not. The prior is the same either way; the sampler meets no funnel.
        width = pt.sqrt(1 + (tau / data["resolution"]) ** 2)
        z = _times(data["offset_axes"], pm.Flat("offsets", shape=(contrasts, datasets - 1))) / width
        pm.Potential("widths", -(datasets - 1) * pt.log(width).sum())
        link += tau * ZeroSumTransform([-1]).backward(z)
        standard = pt.concatenate([standard, z], axis=1)
    pm.Potential("prior", -(_times(data["smoothing"], standard) ** 2).sum() / 2)
    return link


def deviate(error: Any, skew: Any) -> Any:
    """The signed root of an item's deviance, where the items' mean is `error` above μ, in their SD.

    It is a shifted gamma's to second order. Further out it turns straight, as that has a bound.
    """
    return error * (1 + MOST_BEND * np.tanh(skew * error / (3 * MOST_BEND)))


def _deviates(mu: Any, data: dict[str, Any]) -> Any:
    """That of the mean over datasets, and then each dataset's departure from its part of that.

    The two are taken to be independent. The parts are as the datasets move when their centre does.
    Otherwise a lower centre would pass for more equal datasets, and pull the pooled value down.
    """
    error = (data["y"] - data["x"] * mu) * data["used"]
    total = error.sum(1, keepdims=True)
    part = data["weights"] * pt.sqrt(data["in_step_below"] ** 2 + mu**2)
    departure = (error - total * part / part.sum(1, keepdims=True)) / data["scale"]
    pooled = total / (data["scale"] * data["used"]).sum(1, keepdims=True)
    errors = pt.concatenate([pooled, departure], axis=1)
    return _times(data["mixing"], deviate(errors, data["skew"][:, None]))


def build(shapes: Mapping[str, tuple[int, ...]]) -> pm.Model:
    (contrasts, datasets), components = shapes["y"], shapes["loads"][-1]
    with pm.Model(check_bounds=False) as model:
        data = _unpacked(shapes)
        link = _by_dataset(data, contrasts, datasets, shapes["prior_between"][1])
        pm.Deterministic("link", link)
        mu = sum(data[name] * inverse(link) for name, inverse in LINKS.items())

        widths = np.append(np.full(components - 1, FACTOR_SD), 1)  # the item comes last
        sigma = pm.HalfNormal("sigma", widths, shape=(contrasts, components))
        variance = (data["loads"] * sigma[:, None, :] ** 2).sum(-1) + LEAST_VARIANCE
        squares = pt.concatenate([_deviates(mu, data) ** 2, data["squares"]], axis=1)
        density = data["df"] * pt.log(variance) + pt.sign(data["df"]) * squares / variance
        pm.Potential("items", -density.sum() / 2)
    return model
