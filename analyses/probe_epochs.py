"""What longer training does to a probe for layer 7: its score, and how far a random move goes."""

import numpy as np
import pandas as pd
from inputs import REPORTS, VECTORS, ewt

import causalprobe as cp
from causalprobe.files.results import write_csv

model = cp.load_model("bert-base-cased")


def row(epochs):
    probe = cp.train_probe(
        ewt("train"), dev=ewt("dev"), model=model, epochs=epochs, vectors=VECTORS
    )
    values = np.linalg.svd(probe.B, compute_uv=False)
    return {
        "epochs": epochs,
        "uuas": probe.scores["uuas"],
        "smallest_singular_value": values.min(),
        "rms_hidden_length_of_unit_move": np.sqrt(np.mean(values**-2.0)),
    }


table = pd.DataFrame(map(row, (2, 4, 10)))
print(table.to_string(index=False))
write_csv(REPORTS / "probes" / "epochs.csv", table)
