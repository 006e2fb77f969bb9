"""How many of the CLAMS and BLiMP pairs each score can take.

That depends on the tokenizer alone. So `evaluate` runs on every pair with a real model's tokenizer
and tiny random weights, which saves hours.
"""

import tempfile

import pandas as pd
import torch
import transformers
from inputs import DATA, REPORTS

import causalprobe as cp
from causalprobe.evaluation.items.layouts.reading import read_files
from causalprobe.evaluation.items.pairs import as_sentences
from causalprobe.files.results import write_csv

FILES = [*sorted((DATA / "clams").glob("*.txt")), *sorted((DATA / "blimp").glob("*.jsonl"))]
MODELS = {
    "google-bert/bert-base-multilingual-cased": ("word", "sentence"),
    "distilbert/distilgpt2": ("sentence",),
}


def without_unused_pieces(tokenizer):
    """WordPiece splits these sentences as before, and the softmax is a thirtieth of the work."""
    texts = [text for p in map(as_sentences, read_files(FILES)) for text in (p.good, p.bad)]
    split = [tokenizer.tokenize(text) for text in texts]
    used = dict.fromkeys([*tokenizer.all_special_tokens, *(x for own in split for x in own)])
    small = transformers.BertTokenizer({x: i for i, x in enumerate(used)}, do_lower_case=False)
    if split != [small.tokenize(text) for text in texts]:
        raise SystemExit("The smaller vocabulary splits a sentence in another way.")
    return small


def with_tokenizer_of(name, folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    config, auto = transformers.AutoConfig.from_pretrained(name), transformers.AutoModelForCausalLM
    if config.model_type == "bert":
        tokenizer, auto = without_unused_pieces(tokenizer), transformers.AutoModelForMaskedLM
    sizes = {"hidden_size": 4, "intermediate_size": 4, "vocab_size": len(tokenizer)}
    config.update(sizes | {"num_attention_heads": 1, "num_hidden_layers": 2})
    torch.manual_seed(0)
    auto.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return cp.load_model(folder)


def counts(model, score):
    pairs = cp.evaluate(FILES, model=model, score=score, as_is=False).pairs
    print(pairs["reason"][pairs["sd"].isna()].value_counts().head())
    return pairs.groupby("condition")["sd"].agg(pairs="size", scored="count").reset_index()


tables = []
for name, scores in MODELS.items():
    with tempfile.TemporaryDirectory() as folder:
        model = with_tokenizer_of(name, folder)
        tables += [counts(model, score).assign(tokenizer=name, score=score) for score in scores]
table = pd.concat(tables)
print(table.groupby(["tokenizer", "score"])[["pairs", "scored"]].sum())
write_csv(REPORTS / "evaluate" / "coverage.csv", table)
