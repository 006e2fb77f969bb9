"""distilgpt2's accuracy on eight SyntaxGym suites, beside the published figures."""

import pandas as pd
from inputs import DATA, REPORTS

import causalprobe as cp
from causalprobe.files.results import write_csv

# github.com/brain-score/language, benchmarks/syntaxgym/gpt2_precomputed.py
PUBLISHED = {
    "cleft": 1.000,
    "fgd_subject": 0.542,
    "mvrr": 0.821,
    "npi_src_any": 0.000,
    "npz_ambig": 0.750,
    "number_prep": 0.579,
    "reflexive_prep_fem": 0.105,
    "subordination": 0.217,
}

files = [DATA / "syntaxgym" / f"{suite}.json" for suite in PUBLISHED]
model = cp.load_model("distilgpt2", precision="float32")
table = pd.DataFrame({"published": PUBLISHED})
for column, start_token in (("without_start_token", False), ("with_start_token", True)):
    errors = cp.evaluate(files, model=model, start_token=start_token).pairs.groupby("suite")["sd"]
    table["items"], table[column] = errors.count(), 1 - errors.mean()
table = table.rename_axis("suite").reset_index()
print(table.round(3).to_string(index=False))
write_csv(REPORTS / "evaluate" / "syntaxgym.csv", table)
