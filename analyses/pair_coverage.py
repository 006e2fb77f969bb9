"""How many of the CLAMS and BLiMP pairs each score can take.

distilgpt2 scores them all by sentence. Whether a pair can be scored depends on the tokenizer alone,
so each other row runs a real model's tokenizer with tiny random weights, to save hours.
"""

import tempfile

import pandas as pd
import torch
import transformers
from inputs import DATA, REPORTS, RUNS

import causalprobe as cp
from causalprobe.files.results import read_csv, write_csv

FILES = [*sorted((DATA / "clams").glob("*.txt")), *sorted((DATA / "blimp").glob("*.jsonl"))]


def with_tokenizer_of(name, folder):
    sizes = {"hidden_size": 4, "num_attention_heads": 1, "num_hidden_layers": 2}
    config = transformers.AutoConfig.from_pretrained(name, intermediate_size=4, **sizes)
    torch.manual_seed(0)
    transformers.AutoModelForMaskedLM.from_config(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(name).save_pretrained(folder)
    return folder


def counts(name, score, weights):
    """Kept under runs/, so that the script resumes."""
    kept = RUNS / "coverage" / f"{name.split('/')[1]}-{score}.csv"
    if not kept.exists():
        with tempfile.TemporaryDirectory() as folder:
            model = name if weights == "own" else with_tokenizer_of(name, folder)
            pairs = cp.evaluate(FILES, model=model, score=score).pairs
        reasons = pairs["reason"].where(pairs["sd"].isna()).groupby(pairs["condition"])
        table = pairs.groupby("condition")["sd"].agg(pairs="size", scored="count")
        general = reasons.agg(lambda own: "; ".join(sorted(set(own.dropna()))))
        write_csv(kept, table.assign(reasons=general if score == "sentence" else "").reset_index())
    return read_csv(kept, ["reasons"]).assign(model=name, weights=weights, score=score)


table = pd.concat(
    [
        counts("google-bert/bert-base-multilingual-cased", "word", "random"),
        counts("google-bert/bert-base-multilingual-cased", "sentence", "random"),
        counts("distilbert/distilgpt2", "sentence", "own"),
    ]
)
print(table.groupby(["model", "score"])[["pairs", "scored"]].sum())
write_csv(REPORTS / "evaluate" / "coverage.csv", table)
