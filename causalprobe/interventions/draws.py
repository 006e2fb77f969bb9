"""Random numbers that depend on their key alone, never on batch, order, worker or device."""

import hashlib
from collections.abc import Sequence

import numpy as np


def generator(*key: object) -> np.random.Generator:
    digest = hashlib.blake2b(repr(key).encode(), digest_size=16).digest()
    return np.random.Generator(np.random.PCG64(int.from_bytes(digest, "little")))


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
