"""Digests and random numbers that depend on their key alone, never on batch, worker or device.

Both hash a `repr`, and stored runs rest on them, so a key holds plain values only.
"""

import hashlib

import numpy as np


def generator(*key: object) -> np.random.Generator:
    seed = hashlib.blake2b(repr(key).encode(), digest_size=16).digest()
    return np.random.Generator(np.random.PCG64(int.from_bytes(seed, "little")))


def digest(content: object) -> str:
    return hashlib.sha256(repr(content).encode()).hexdigest()[:16]
