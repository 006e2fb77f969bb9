"""Train those of the package's own probes that it lacks, and write their components.

It replaces no file: another processor may give other bits, and a run cannot be resumed with
another probe than it began with.
"""

from dataclasses import replace

import numpy as np
from inputs import VECTORS, ewt

from causalprobe.settings import DEFAULT_PROBES
from causalprobe.subspaces.probes.catalog import SHIPPED_COMPONENTS, shipped_path
from causalprobe.subspaces.probes.training import train_probes

missing = [seed for seed in range(DEFAULT_PROBES) if not shipped_path(seed).exists()]
for probe in train_probes(ewt("train"), seeds={7: missing}, dev=ewt("dev"), vectors=VECTORS):
    print(probe, flush=True)
    if not SHIPPED_COMPONENTS.exists():
        np.save(SHIPPED_COMPONENTS, probe.components)
    # Without the tokenizer's part, which a later transformers may describe otherwise.
    fingerprint = probe.fingerprint.rpartition("-")[0]
    shipped = replace(probe, fingerprint=fingerprint, components=None)
    shipped.save(shipped_path(probe.training["seed"]))
