"""Table 1's line 2, if BERT's logits are read at the verb's index among words, not among tokens.

The two are the same wherever every word is one token, so line 1's errors are taken from
table-1.csv (reproduce_paper.py) and only the other sentences are run. Reading those at the token
must give our own line 2 again.
"""

import numpy as np
import pandas as pd
import torch
import transformers
from inputs import DATA, REPORTS

import causalprobe as cp
from causalprobe.engine.portions import read_words
from causalprobe.evaluation.items.differences import differing_words
from causalprobe.evaluation.items.layouts.reading import read_files
from causalprobe.evaluation.items.pairs import as_sentences
from causalprobe.evaluation.scoring.scores import has_single_tokens
from causalprobe.files.results import write_csv
from causalprobe.prompts.agreement.metrics import Scorer
from causalprobe.prompts.agreement.verbs import english_verbs, verb_list
from causalprobe.prompts.tokens import Unusable, other_form, split

FILES = [DATA / "marvin-linzen" / f"{name}.tsv" for name in ("prep_anim", "prep_inanim")]
PAIRS = [as_sentences(pair) for pair in read_files(FILES)]


def questions(tokenizer):
    """The pairs whose verb is one token in both forms."""
    for pair in PAIRS:
        (right,), (wrong,) = differing_words(pair.good, pair.bad)
        good, bad = split(tokenizer, pair.good), split(tokenizer, pair.bad)
        try:
            piece = good.position(right.span(), "verb")
            tokens = good.ids[piece], other_form(good, bad, wrong.span(), piece)
        except Unusable:
            continue
        yield {
            "ids": good.masked(piece, tokenizer.mask_token_id),
            "piece": piece,
            "word": 1 + len(pair.good[: right.start()].split()),  # after [CLS]
            "tokens": tokens,
            "forms": (right[0], wrong[0]),
            "whole": has_single_tokens(good),
        }


def errors(model, asked, index):
    known, scorer = english_verbs(), Scorer(verb_list(model.tokenizer, None, ()), asked["tokens"])
    passes = list(dict.fromkeys(zip(asked["ids"], asked[index], strict=True)))
    logits = {}
    for batch, rows in read_words(model, *zip(*passes, strict=True), scorer.tokens):
        logits |= {passes[place]: row for place, row in zip(batch, rows, strict=True)}
    for ids, at, tokens, forms in asked[["ids", index, "tokens", "forms"]].to_numpy():
        plural = forms[::-1] in known
        own = scorer(logits[ids, at][None, None], [plural], [tokens[::-1] if plural else tokens])
        on_list = plural or forms in known
        yield {"sd": float(own["sd"]), "pmv": float(own["pmv"]) if on_list else np.nan}


torch.set_grad_enabled(False)
model = cp.load_model("bert-base-cased", precision="float32")
asked = pd.DataFrame(questions(model.tokenizer))
uncased = transformers.AutoTokenizer.from_pretrained("google-bert/bert-base-uncased")
shifted = {
    "cased": (asked["word"] != asked["piece"]).sum(),
    "uncased": sum(own["word"] != own["piece"] for own in questions(uncased)),
}
table_1 = pd.read_csv(REPORTS / "paper" / "table-1.csv").set_index(["line", "metric"])
rows = []
for index in ("piece", "word"):
    others = pd.DataFrame(errors(model, asked[~asked["whole"]], index))
    for metric in ("sd", "pmv"):
        rate, count = table_1.loc[(1, metric), ["error", "scored"]]
        scored = int(count + others[metric].count())
        rows.append(
            {
                "read_at": index,
                "metric": metric,
                "paper": table_1.loc[(2, metric), "paper"],
                "error": (rate * count + others[metric].sum()) / scored,
                "scored": scored,
                "shifted_sentences": shifted["cased"],
                "shifted_sentences_uncased": shifted["uncased"],
            }
        )
table = pd.DataFrame(rows)
print(table.to_string(index=False))
ours = table.query("read_at == 'piece'").set_index("metric")[["error", "scored"]]
if not np.allclose(ours, table_1.loc[2].loc[ours.index, list(ours)], rtol=0, atol=1e-4):
    raise SystemExit("Reading at the token does not give table-1.csv's line 2.")
write_csv(REPORTS / "paper" / "table-1-line-2.csv", table)
