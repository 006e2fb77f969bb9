"""Structural and placebo probes for patch_studies.py, from one pass over every fourth sentence of EWT.

uv run python analyses/role_probes.py [bert] [gpt2]
"""

import gzip
import sys

import pandas as pd
from inputs import REPORTS, RUNS, VECTORS, ewt

import causalprobe as cp
from causalprobe.files.results import write_csv
from causalprobe.subspaces.probes.training import train_probes

MODELS = {"bert": "bert-base-cased", "gpt2": "gpt2"}
LAYERS = {"bert": (4, 6, 7, 9), "gpt2": (4, 6, 8)}
KINDS = ("structural", "placebo")
FOLDER = RUNS / "role-probes"


def _file(key, kind, layer):
    return FOLDER / f"{key}-{kind}-{layer}.safetensors"


def probes(key="bert", kinds=KINDS, layers=None):
    return [cp.load_probe(_file(key, kind, n)) for kind in kinds for n in layers or LAYERS[key]]


def train(key, treebank):
    model = cp.load_model(MODELS[key])
    for kind in KINDS:
        if missing := {n: [0] for n in LAYERS[key] if not _file(key, kind, n).exists()}:
            options = {"model": model, "vectors": VECTORS, "control": kind == "placebo"}
            for probe in train_probes(treebank, seeds=missing, **options):
                print(probe, flush=True)
                probe.save(_file(key, kind, probe.layer))
    scores = [{"layer": p.layer, "placebo": p.placebo, **p.scores} for p in probes(key)]
    write_csv(REPORTS / "patch" / f"role-probes-{key}.csv", pd.DataFrame(scores))


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    sentences = gzip.decompress(ewt("train").read_bytes()).decode().strip().split("\n\n")
    quarter = FOLDER / "ewt-quarter.conllu"
    quarter.write_text("\n\n".join(sentences[::4]) + "\n\n", encoding="utf-8")
    for key in sys.argv[1:] or MODELS:
        train(key, quarter)
