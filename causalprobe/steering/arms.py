"""The vector and its references. A site's are the rows of one array, with the vector first."""

import numpy as np
from torch import Tensor

from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.sites import Site
from causalprobe.errors import InputError
from causalprobe.hashing import generator
from causalprobe.subspaces.files import Given

NUMBERED = 62  # pairs whose flips are drawn as one number, so that no two draws are the same


def isotropic(vector: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Of the vector's norm, and in the same directions at every site."""
    draws = generator(seed, "isotropic").standard_normal((count, len(vector)))
    return draws * np.linalg.norm(vector) / np.linalg.norm(draws, axis=1, keepdims=True)


def flips(pairs: int, count: int, seed: int) -> np.ndarray:
    """Signs (count, pairs): all different, and none the contrast's own. Few pairs have fewer."""
    rng, numbered = generator(seed, "flips"), min(pairs, NUMBERED)
    numbers = 1 + rng.choice(2**numbered - 1, min(count, 2**numbered - 1), replace=False)
    bits = numbers[:, None] >> np.arange(numbered) & 1
    return 1 - 2 * np.hstack([bits, rng.integers(2, size=(len(bits), pairs - numbered))])


def of_vector(given: Given, model: LanguageModel, site: Site, count: int, seed: int) -> np.ndarray:
    """The vector, and `count` isotropic directions. A subspace gives the one that it writes."""
    if given.fingerprint and (cause := model.identity.mismatch(given.fingerprint)):
        raise InputError(f"{given.name} is of another model than {model.name} ({cause}).")
    vector = (given.read if given.write is None else given.write).squeeze().astype(float)
    if vector.shape != (width := model.engine.width(site),):
        raise InputError(f"{given.name} has shape {vector.shape}, but {site} has width {width}.")
    return np.vstack([vector, isotropic(vector, count, seed)])


def of_contrast(x: Tensor, site: Site, count: int, seed: int) -> np.ndarray:
    """From (pairs, 2, width): the mean difference, its flips, and as many isotropic directions."""
    differences = (x[:, 0] - x[:, 1]).cpu().double().numpy()
    vector, signs = differences.mean(0), flips(len(x), count, seed)
    if not np.linalg.norm(vector) > 1e-5 * float(x.norm(dim=2).median()):
        raise InputError(f"The contrast gives a vector of zeros, or with NaN, at {site}.")
    flipped = signs @ differences / len(x)  # rescaled, they would make no exact test
    return np.vstack([vector, flipped, isotropic(vector, len(signs), seed)])
