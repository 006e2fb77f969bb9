"""Each perturbation, and BERT against distilgpt2, on one BLiMP paradigm's first pairs."""

import tempfile
from pathlib import Path

import pandas as pd
from inputs import DATA, REPORTS

import causalprobe as cp
from causalprobe.files.results import write_csv

PAIRS = 400
paradigm = DATA / "blimp" / "distractor_agreement_relational_noun.jsonl"
with tempfile.TemporaryDirectory() as folder:
    file = Path(folder, paradigm.name)
    pd.read_json(paradigm, lines=True).head(PAIRS).to_json(file, orient="records", lines=True)
    result = cp.evaluate(
        file,
        model=["bert-base-cased", "distilgpt2"],
        score="word",
        perturb="typos,shuffle,truncate,prefix",
    )
print(result)
write_csv(REPORTS / "evaluate" / "perturbations.csv", result.tests)
