"""What half precision does to the samples, against float32, on whichever device is present."""

import tempfile

import numpy as np
import pandas as pd
from inputs import REPORTS
from scipy.special import logit

import causalprobe as cp
from causalprobe.files.results import write_csv

DESIGN = cp.Design(items=1, radii=1, draws=1)


def sampled(name, precision, probe):
    with tempfile.TemporaryDirectory() as folder:
        run = cp.sample(folder, DESIGN, model=name, precision=precision, probe=probe)
        return run.manifest["model"], run.samples()


def errors(name, probe):
    _, exact = sampled(name, "float32", probe)
    for precision in ("float16", "bfloat16"):
        model, half = sampled(name, precision, probe)
        error = (logit(half["prob"]) - logit(exact["prob"])).to_numpy()
        yield {
            "model": name,
            "precision": precision,
            "device": model["device"],
            "samples": len(error),
            "log_odds_rms": np.sqrt((error**2).mean()),
            "log_odds_largest": np.abs(error).max(),
            "gap_rms": np.sqrt(((error[::2] - error[1::2]) ** 2).mean()),
            "prob_largest": (half["prob"] - exact["prob"]).abs().max(),
            "precision_error": model["precision_error"],
        }


random_probe = cp.Probe(np.random.default_rng(0).normal(size=(128, 768)), 7)
table = pd.DataFrame([*errors("bert-base-cased", None), *errors("gpt2", random_probe)])
print(table.to_string(index=False))
write_csv(REPORTS / "precision.csv", table)
