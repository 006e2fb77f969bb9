"""Whether a probe's training depends on the size of the vectors, where they are largest.

Layer 17 of ModernBERT-base, on a 25th of EWT's training set and a tenth of its development set.
The last row leaves its few very wide directions undamped.
"""

import numpy as np
import pandas as pd
import torch
from inputs import REPORTS, VECTORS, ewt

import causalprobe as cp
from causalprobe.files.results import write_csv
from causalprobe.subspaces.probes import training
from causalprobe.subspaces.probes.scores import chain, predict, score
from causalprobe.subspaces.probes.treebank import read_treebank
from causalprobe.subspaces.probes.vectors import word_vectors

LAYER = 17

model = cp.load_model("answerdotai/ModernBERT-base")
train, test = (
    word_vectors(model, read_treebank(ewt(part))[::step], [LAYER], VECTORS)
    for part, step in (("train", 25), ("dev", 10))
)
true = np.concatenate([tree.distances.ravel() for tree in test.trees])
of_chain = score("distance", [chain("distance", tree) for tree in test.trees], test.trees)


def row(factor, widest):
    training.WIDEST = widest
    words, held_out = ([factor * x for x in part.layer(LAYER)] for part in (train, test))
    epochs = training.default_epochs(len(words))
    B = training.fit_matrix("distance", words, train.trees, rank=128, epochs=epochs, seed=0)
    predicted = [predict("distance", B, x) for x in held_out]
    lengths = torch.cat(words).norm(dim=1)
    at_3 = np.concatenate([x.ravel() for x in predicted])[true == 3]
    return {
        "factor": factor,
        "damped": np.isfinite(widest),
        "sentences": len(words),
        "median_length": lengths.median().item(),
        "largest_length": lengths.max().item(),
        "median_at_distance_3": np.median(at_3),
        "mean_at_distance_3": at_3.mean(),
        **score("distance", predicted, test.trees),
        "chain_uuas": of_chain["uuas"],
    }


table = pd.DataFrame(map(row, (1, 0.001, 1), (training.WIDEST, training.WIDEST, np.inf)))
print(table.to_string(index=False))
write_csv(REPORTS / "probes" / "sizes.csv", table)
