"""Sentence scores and their speed on BLiMP: `evaluate --score sentence` against minicons.

Both run in float32 on one thread and take turns, a paradigm at a time, timed by process CPU time
with the models loaded. Ours includes reading the file and working out the intervals. minicons gets
its sentences sorted by length, so that it pads little, in the best of several batch sizes.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from inputs import DATA, REPORTS
from minicons import scorer

import causalprobe as cp
from causalprobe.engine.compute import single_threaded
from causalprobe.files.results import write_csv

PAIRS = {"google-bert/bert-base-cased": 30, "distilbert/distilgpt2": 100}  # of each paradigm
OUT = REPORTS / "evaluate" / "minicons.csv"


def timed(work, *arguments, **options):
    start = time.process_time()
    result = work(*arguments, **options)
    return time.process_time() - start, result


class Minicons:
    def __init__(self, model):
        if model.causal:
            self.scorer = scorer.IncrementalLMScorer(model.name, "cpu")
            self.options, self.sizes = {"bos_token": True}, (16, 32, 64)
        else:
            self.scorer = scorer.MaskedLMScorer(model.name, "cpu")
            self.options, self.sizes = {"PLL_metric": "within_word_l2r"}, (2, 4, 8)
            # minicons 0.3.39 calls the tokenizer by a name that transformers 5 has dropped.
            self.scorer.tokenizer.batch_encode_plus = self.scorer.tokenizer.__call__

    def __call__(self, sentences, size):
        ordered = sorted(set(sentences), key=lambda text: len(self.scorer.tokenizer.encode(text)))
        scores = []
        for start in range(0, len(ordered), size):
            batch = ordered[start : start + size]
            scores += self.scorer.sequence_score(batch, lambda x: x.sum(0).item(), **self.options)
        return pd.Series(scores, ordered)[sentences].to_numpy()

    def best_size(self, sentences):
        self(sentences[:2], 2)  # the first pass is slow
        trial = sentences[: 2 * max(self.sizes)]
        return min(self.sizes, key=lambda size: timed(self, trial, size)[0])


def compare(name, count, folder):
    model = cp.load_model(name, device="cpu")
    rival, size = Minicons(model), None
    ours, theirs, differences, same = 0.0, 0.0, [], []
    for paradigm in sorted((DATA / "blimp").glob("*.jsonl")):
        table = pd.read_json(paradigm, lines=True).head(count)
        table.to_json(file := folder / paradigm.name, orient="records", lines=True)
        sentences = [*table["sentence_good"], *table["sentence_bad"]]
        size = size or rival.best_size(sentences)
        seconds, result = timed(cp.evaluate, file, model=model, score="sentence", as_is=True)
        ours += seconds
        seconds, scores = timed(rival, sentences, size)
        theirs += seconds
        differences += [*np.abs([*result.pairs["log_p_good"], *result.pairs["log_p_bad"]] - scores)]
        same += [*((scores[:count] < scores[count:]) == result.pairs["sd"])]
    return {
        "model": name,
        "pairs": len(same),
        "largest_difference": np.max(differences),
        "same_choice": sum(same),
        "seconds": ours,
        "minicons_seconds": theirs,
        "minicons_batch": size,
        "ratio": theirs / ours,
    }


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", choices=PAIRS, action="append", help="renew only this one's row")
names = parser.parse_args().model or list(PAIRS)
with single_threaded(), tempfile.TemporaryDirectory() as folder:
    rows = pd.DataFrame(compare(name, PAIRS[name], Path(folder)) for name in names)
if OUT.exists():
    rows = pd.concat([pd.read_csv(OUT), rows]).drop_duplicates("model", keep="last")
print(rows.to_string(index=False))
write_csv(OUT, rows)
