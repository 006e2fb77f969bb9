"""The distances recorded with each sample (§3.6): squared, and signed along a line from the verb."""

from torch import Tensor

from causalprobe.study.arms.definitions import unit


def distances(s: Tensor, v: Tensor, d: Tensor, moved: Tensor) -> dict[str, Tensor]:
    """s, v, d (..., 1, rank) and d′ (..., n, rank) -> columns of (..., n).

    `dp` is d′; `ps` and `pd` are p′.
    """
    pairs = {
        "s_v": s - v,
        "d_s": d - s,
        "d_v": d - v,
        "dp_s": moved - s,
        "dp_v": moved - v,
        "dp_d": moved - d,
    }
    squared = {name: x.square().sum(-1).expand(moved.shape[:-1]) for name, x in pairs.items()}
    for p, toward in (("ps", s), ("pd", d)):
        axis = unit(toward - v)
        along = (pairs["dp_v"] * axis).sum(-1)
        squared[f"dp_{p}"] = (pairs["dp_v"] - along[..., None] * axis).square().sum(-1)
        squared[f"{p}_v"] = along.sign() * along.square()
    return {f"dist_{name}": x for name, x in squared.items()}
