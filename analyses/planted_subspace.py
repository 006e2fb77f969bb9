"""`q1-special` in a two-block model whose subspace is known: planted, random, or merely loud.

The last token attends to a noun by how far it lies along two directions, and copies its number.
Both mark the subject's position. QUIET holds little variance and counts for much; LOUD holds much
and counts for little. So the top principal components hold a real part of the effect, as in BERT.
"""

import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers
from inputs import REPORTS
from tokenizers import Tokenizer, models, pre_tokenizers

import causalprobe as cp
from causalprobe.files.results import write_csv
from causalprobe.study.analysis.answers import beats_random
from causalprobe.study.analysis.evidence import headline, scopes
from causalprobe.study.samples.source import item_means

WIDTH, RANK, NOUNS, TEMPLATES, SEEDS = 64, 4, 40, 20, 40
# Orthonormal, and at right angles to the mean that a layer norm removes.
_AXES = np.linalg.qr(
    np.c_[np.ones(WIDTH), np.random.default_rng(0).normal(size=(WIDTH, WIDTH - 1))]
).Q.T
_NUMBER, _VERDICT, _CONSTANT, _NOUN, QUIET, LOUD = _AXES[1:7]
_WIDE, _NARROW = _AXES[7:10], _AXES[10:]  # in which words differ much, and little
_WORDS = ["<s>", "is", "are", "near", *(f"t{i}" for i in range(TEMPLATES))]
_SUBJECT = 2  # its position, after the start token and the template's first word


def _embeddings(rng):
    count = len(_WORDS) + NOUNS
    rows = 20 * _CONSTANT + 1.5 * rng.normal(size=(count, len(_WIDE))) @ _WIDE
    rows += 0.05 * rng.normal(size=(count, len(_NARROW))) @ _NARROW
    rows += np.outer(0.1 * rng.normal(size=count), QUIET)
    words, nouns = np.split(rows, [len(_WORDS)])
    number = np.outer(0.3 * rng.lognormal(0, 0.4, NOUNS), _NUMBER)  # skewed across nouns
    return np.vstack([words, nouns + 0.5 * _NOUN - number, nouns + 0.5 * _NOUN + number])


def save_model(folder, rng):
    forms = [f"n{noun}{ending}" for ending, noun in product(("", "s"), range(NOUNS))]
    vocabulary = {word: i for i, word in enumerate([*_WORDS, *forms])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="<s>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    sizes = {"n_embd": WIDTH, "n_layer": 2, "n_head": 1, "vocab_size": len(vocabulary)}
    tokens = {"bos_token_id": 0, "eos_token_id": 0}
    config = transformers.GPT2Config(**sizes, **tokens, n_positions=64, tie_word_embeddings=False)
    model = transformers.GPT2LMHeadModel(config).requires_grad_(False)
    for name, weight in model.named_parameters():
        weight.fill_("ln_" in name and name.endswith("weight"))
    model.transformer.wte.weight[:] = torch.tensor(_embeddings(rng))
    model.transformer.wpe.weight[_SUBJECT] = torch.tensor(0.7 * QUIET + 4 * LOUD)
    attention = model.transformer.h[1].attn
    attention.c_attn.bias[0] = (
        20  # one query for all, which undoes the norm's and the head's scales
    )
    attention.c_attn.weight[:, WIDTH] = torch.tensor(4 * _NOUN + 1.5 * QUIET + 0.25 * LOUD)
    attention.c_attn.weight[:, 2 * WIDTH] = torch.tensor(_NUMBER)
    attention.c_proj.weight[0] = torch.tensor(20 * _VERDICT)
    model.lm_head.weight[1:3] = torch.tensor(np.array([-_VERDICT, _VERDICT]))
    model.lm_head.weight[1:3] += torch.tensor(_CONSTANT)  # so that a verb comes next
    model.save_pretrained(folder)
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>"
    ).save_pretrained(folder)
    return cp.load_model(folder, device="cpu")


def design(folder, seed):
    """Each noun is once a subject and once a distractor, in both numbers."""
    rng = np.random.default_rng(seed)
    subjects, templates = rng.permutation(NOUNS), rng.permutation(NOUNS) % TEMPLATES
    stimuli = {
        "construction": "planted",
        "template": [f"t{t} {{subject}} near {{distractor}} t{t} {{verb}}" for t in templates],
    }
    for role, nouns in (("subject", subjects), ("distractor", np.roll(subjects, 1))):
        stimuli[f"{role}_singular"] = [f"n{noun}" for noun in nouns]
        stimuli[f"{role}_plural"] = [f"n{noun}s" for noun in nouns]
    files = {"stimuli": folder / "stimuli.csv", "verbs": folder / "verbs.csv"}
    write_csv(files["stimuli"], pd.DataFrame(stimuli).assign(verb_singular="is", verb_plural="are"))
    write_csv(files["verbs"], pd.DataFrame({"singular": ["is"], "plural": ["are"]}))
    return cp.Design(**files, arms="match-subject", radii=1, seed=seed)


def subspaces(rng):
    """The loud one is the directions of most variance, each tilted at random."""
    noise = rng.normal(size=(RANK, WIDTH)) / np.sqrt(WIDTH)
    return {
        "planted": np.vstack([QUIET, rng.normal(size=(RANK - 1, len(_NARROW))) @ _NARROW / 7]),
        "random": rng.normal(size=(RANK, WIDTH)),
        "much variance": np.vstack([LOUD, _WIDE]) + 0.3 * noise,
    }


def trial(folder, seed):
    """Each subspace's answer, beside that of the test against a random subspace alone."""
    rng = np.random.default_rng([seed, 1])
    model, items = save_model(folder / "model", rng), design(folder, seed)
    for name, matrix in subspaces(rng).items():
        run = cp.sample(folder / name, items, model=model, probe=cp.Probe(matrix, 1))
        means = item_means(run)
        answer = cp.compare(means).answers.set_index("part").loc["q1-special", "answer"]
        yield name, answer, beats_random(headline(scopes(means, "prob")))[0]


if __name__ == "__main__":
    rows = []
    for seed in range(SEEDS):
        with tempfile.TemporaryDirectory() as scratch:
            rows += trial(Path(scratch), seed)
    trials = pd.DataFrame(rows, columns=["subspace", "answer", "against_random"])
    table = pd.crosstab(trials["subspace"], trials["answer"])
    table = table.reindex(columns=["yes", "no", "undecided"], fill_value=0)
    alone = (trials["against_random"] == "yes").groupby(trials["subspace"]).sum()
    table = table.assign(seeds=SEEDS, yes_against_random_alone=alone).reset_index()
    print(table)
    write_csv(REPORTS / "calibration" / "planted-subspace.csv", table)
