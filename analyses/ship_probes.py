"""Train those of the package's own probes that it lacks, and write their components.

It replaces no file: another processor may give other bits, and a run cannot be resumed with
another probe than it began with.
"""

from dataclasses import replace

import numpy as np
from inputs import VECTORS, ewt

from causalprobe.engine.loading import as_model
from causalprobe.settings import DEFAULT_MODEL, DEFAULT_PROBES
from causalprobe.subspaces.probes.catalog import SHIPPED_COMPONENTS, shipped_path
from causalprobe.subspaces.probes.training import Training

missing = [seed for seed in range(DEFAULT_PROBES) if not shipped_path(seed).exists()]
training = Training(ewt("train"), ewt("dev"), vectors=VECTORS)
for probe in training.probes(as_model(DEFAULT_MODEL), {7: missing}):
    print(probe, flush=True)
    if not SHIPPED_COMPONENTS.exists():
        np.save(SHIPPED_COMPONENTS, probe.components)
    # Without the tokenizer's part, which a later transformers may describe otherwise.
    fingerprint = probe.fingerprint.rpartition("-")[0]
    shipped = replace(probe, fingerprint=fingerprint, components=None)
    shipped.save(shipped_path(probe.training["seed"]))
