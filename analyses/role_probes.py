"""Structural and placebo probes for patch_studies.py, from one pass over every fourth sentence of EWT."""

import gzip

import pandas as pd
from inputs import REPORTS, RUNS, VECTORS, ewt

import causalprobe as cp
from causalprobe.files.results import write_csv
from causalprobe.subspaces.probes.training import train_probes

LAYERS = (4, 6, 7, 9)
KINDS = ("structural", "placebo")
FOLDER = RUNS / "role-probes"


def _file(kind, layer):
    return FOLDER / f"bert-{kind}-{layer}.safetensors"


def probes(kinds=KINDS, layers=LAYERS):
    return [cp.load_probe(_file(kind, layer)) for kind in kinds for layer in layers]


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    sentences = gzip.decompress(ewt("train").read_bytes()).decode().strip().split("\n\n")
    quarter = FOLDER / "ewt-quarter.conllu"
    quarter.write_text("\n\n".join(sentences[::4]) + "\n\n", encoding="utf-8")
    for kind in KINDS:
        if missing := {layer: [0] for layer in LAYERS if not _file(kind, layer).exists()}:
            options = {"vectors": VECTORS, "control": kind == "placebo"}
            for probe in train_probes(quarter, seeds=missing, **options):
                print(probe, flush=True)
                probe.save(_file(kind, probe.layer))
    scores = [{"layer": p.layer, "placebo": p.placebo, **p.scores} for p in probes()]
    write_csv(REPORTS / "patch" / "role-probes.csv", pd.DataFrame(scores))
