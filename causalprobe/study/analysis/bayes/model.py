"""The multilevel regression. For contrast j of item i, in dataset k:

    y_ij = μ_j(α_k, γ_k, Δ_k, ε_k, c_k, α_ak) + s_jk·(template_j + subject_j + distractor_j + probe_j + e_ij)

The crossed effects are integrated out (strata.py). Priors, variant and observations are all data.
"""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from causalprobe.study.analysis.bayes.equation import (
    Interpolation,
    ParameterAxis,
    Parameters,
    a6,
    parameters,
    times,
)

DIMS = {
    **dict.fromkeys(("prior_mean", "prior_sd", "prior_between", "resolution"), ("parameter",)),
    **dict.fromkeys(("relaxed", "logistic"), ()),
    **dict.fromkeys(("y", "x", "share", "used", "scale", "number"), ("contrast", "dataset")),
    "multiplicative": ("contrast", "one"),
    "which": ("contrast", "arm"),
    "weights": ("delta", "knot"),
    **dict.fromkeys(("offset", "last_stretch"), ("delta", "one")),
    "mixing": ("contrast", "earlier_contrast"),
    "squares": ("contrast", "stratum"),
    "df": ("contrast", "deviate"),
    "loads": ("contrast", "deviate", "component"),
}
FACTOR_SD = 0.5  # of the half-normal prior on a factor's σ, where the items' whole spread is 1
LEAST_VARIANCE = 1e-6  # of an item's; without it, a stratum with no scatter has no posterior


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


def _by_dataset(data: dict[str, Any], datasets: int) -> Any:
    """Each parameter on its prior's scale, (parameter, dataset): the datasets inform each other."""
    centre = data["prior_mean"] + data["prior_sd"] * pm.Normal("centre", dims="parameter")
    if datasets == 1:
        return centre[:, None]
    tau = data["prior_between"] * pm.HalfNormal("spread", dims="parameter")
    # Centred where the data pin each dataset down (τ ≫ resolution) and non-centred where they
    # do not. The prior is the same either way; the sampler meets no funnel.
    width = pt.sqrt(1 + (tau / data["resolution"]) ** 2)
    z = pm.ZeroSumNormal("offsets", sigma=width[:, None], dims=("parameter", "dataset"))
    return centre[:, None] + z * (tau / width)[:, None]


def _contrast_means(p: Parameters, data: dict[str, Any]) -> Any:
    """What A6 leaves of each contrast of measures.py, in the order of `keys`."""
    floor = p.epsilon * (1 - p.alpha * (1 - data["logistic"]))
    theta = 2 * (p.alpha_ratio - 1) / (p.alpha_ratio + 1)
    return pt.concatenate([p.alpha, floor, p.ceiling, p.gamma, theta, p.Delta])


def _arm_means(p: Parameters, data: dict[str, Any]) -> Any:
    """A6 itself for `identity`, which comes first, and for the other arms less that."""
    M = a6(
        alpha=p.alpha * (1 + times(data["which"], p.alpha_ratio - 1)),
        gamma=p.gamma,
        epsilon=p.epsilon,
        c=p.ceiling,
        Delta=p.Delta,
        N=data["number"],
        k=1,
        logistic=data["logistic"],
    )
    return pt.concatenate([M[:1], M[1:] - M[:1]])


def _deviates(mu: Any, data: dict[str, Any]) -> Any:
    """The error of the mean over datasets, and then each dataset's departure from its part of that.

    The two are taken to be independent. Errors are larger where means are, so otherwise the model
    could explain unequal datasets by a large effect that they share, and pull the pooled value down.
    """
    error = (data["y"] - data["x"] * mu) * data["used"]
    total = error.sum(1, keepdims=True)
    part = data["share"] * (1 + data["multiplicative"] * (mu - 1))
    departure = (error - total * part / (part.sum(1, keepdims=True) + 1e-30)) / data["scale"]
    pooled = total / ((data["scale"] * data["used"]).sum(1, keepdims=True) + 1e-30)
    return times(data["mixing"], pt.concatenate([pooled, departure], axis=1))


def build(rows: ParameterAxis, shapes: Mapping[str, tuple[int, ...]]) -> pm.Model:
    sizes = {dim: n for name in shapes for dim, n in zip(DIMS[name], shapes[name], strict=True)}
    coords = {dim: range(size) for dim, size in sizes.items()}
    with pm.Model(coords=coords, check_bounds=False) as model:
        data = _unpacked(shapes)
        link = _by_dataset(data, sizes["dataset"])
        pm.Deterministic("link", link, dims=("parameter", "dataset"))
        interpolation = Interpolation(*(data[name] for name in Interpolation._fields))
        p = parameters(link, rows, interpolation, data["relaxed"], data["logistic"], pt)
        mu = _arm_means(p, data) if "which" in data else _contrast_means(p, data)

        widths = np.append(np.full(sizes["component"] - 1, FACTOR_SD), 1)  # the item comes last
        sigma = pm.HalfNormal("sigma", widths, dims=("contrast", "component"))
        variance = (data["loads"] * sigma[:, None, :] ** 2).sum(-1) + LEAST_VARIANCE
        squares = pt.concatenate([_deviates(mu, data) ** 2, data["squares"]], axis=1)
        density = data["df"] * pt.log(variance) + pt.sign(data["df"]) * squares / variance
        pm.Potential("items", -density.sum() / 2)
    return model
