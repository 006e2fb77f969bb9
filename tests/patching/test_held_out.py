"""No form of a scored word is among its training items, in either role or any region."""

from functools import partial
from itertools import permutations

import numpy as np
import pandas as pd
import planted
import pytest
import torch
import transformers
from patched import effects

import causalprobe as cp
from causalprobe.patching.held_out import held_out_folds
from causalprobe.prompts.factors import PAIR
from causalprobe.prompts.forms import WordForms, words_in
from causalprobe.prompts.pairs import PromptPair
from causalprobe.subspaces.folds import cross_folds, halves

FORMS = """pilot/Pilots city/cities wife/wives ox/oxen child/children man/men mouse/mice foot/feet
cheval/chevaux Buch/Bücher книга/книгами talo/taloissa mtoto/watoto kitabu/vitabu كتاب/كتب
학생/학생들 猫/猫们 लड़का/लड़के"""
LEMMAS = [tuple(pair.split("/")) for pair in FORMS.split()]
SPLITS = {
    "folds": lambda keys, bars: cross_folds(keys, bars, np.ones(len(keys), bool)),
    "halves": lambda keys, bars: [halves(keys, bars)],
}
LAYOUTS = {
    "roles": ("{{subject: {0}|{1}}}", ["subject"]),
    "phrases": ("{{subject: the {0}|the {1}}}", ["subject"]),
    "regions": ("{{subject: {0}}} by {{noun: {1}}}", ["subject", "noun"]),
}


def folds_of(texts, factors, split):
    pairs = [PromptPair("", f"{text} {{answer: is|are}}") for text in texts]
    rows = [pair.levels(causal=True) | {PAIR: pair.text} for pair in pairs]
    return partial(held_out_folds, pairs, rows, factors, split)


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_fold_learns_from_a_form_of_a_word_that_it_scores(layout, split):
    every = np.array(list(permutations(range(len(LEMMAS)), 2)))
    lemmas, (text, factors) = np.random.default_rng(0).permutation(every)[:150], LAYOUTS[layout]
    find = folds_of(
        [text.format(LEMMAS[a][0], LEMMAS[b][1]) for a, b in lemmas], factors, SPLITS[split]
    )

    def leaks(folds):
        return any(np.isin(lemmas[fold.training], lemmas[fold.scored]).any() for fold in folds)

    by_form, by_level = find(has_lemmas=False)[0], find(has_lemmas=True)[0]
    assert leaks(by_level) and not leaks(by_form)
    assert min(len(fold.training) for fold in by_form) >= 20


def test_a_scored_word_is_not_learned_from_a_region_that_is_held_fixed():
    nouns = [singular for singular, _ in LEMMAS]
    texts = [
        f"{{subject: {x}}} by {{noun: {('cities', 'men')[i % 2]}}}" for i, x in enumerate(nouns)
    ]
    folds, _ = folds_of(texts, ["subject"], SPLITS["folds"])(has_lemmas=False)
    (fold,) = (fold for fold in folds if nouns.index("city") in fold.scored)
    assert len(fold.training) and not any("cities" in texts[index] for index in fold.training)


def test_words_that_show_their_own_forms_are_tied_by_their_stems_alone():
    pairs = [("pilot", "pilots"), ("pillow", "pillows"), ("amico", "amici"), ("amica", "amiche")]
    words = words_in(" ".join(map(" ".join, pairs)))
    forms = WordForms(words, pairs)
    assert forms.of("pilot") == {"pilot", "pilots"} and "amiche" in forms.of("amico")
    assert "pillow" in WordForms(words, [("pilot", "amici")]).of("pilot")


@pytest.mark.slow
def test_on_unmatched_pairs_a_share_is_that_from_wholly_separate_words(tmp_path):
    folder = planted.save_model(tmp_path / "model")
    network = transformers.AutoModelForCausalLM.from_pretrained(folder).requires_grad_(False)
    # The forms of a noun now share most of their vector, as a real model's do.
    forms = network.transformer.wte.weight[-4 * planted.NOUNS :].view(planted.NOUNS, 4, -1)
    shared = np.random.default_rng(0).normal(size=(planted.NOUNS, 1, len(planted._NOISE)))
    forms += torch.tensor(shared @ planted._NOISE)
    network.save_pretrained(folder)
    model = cp.load_model(folder, device="cpu")

    def shares(nouns, name, subspace, items=120):
        pairs = np.random.default_rng(1).permutation(list(permutations(nouns, 2)))[:items]
        table = pd.DataFrame(
            {"text": [f"{{subject: n{a}|n{b}s}} t0 {{answer: is|are}}" for a, b in pairs]}
        )
        rows = effects(
            table, tmp_path / name, model, layers=[1], regions="subject", subspace=subspace
        )
        return rows[1:].reset_index()

    methods = ["das", "leace", "means"]
    # As many nouns and items as a fold learns from, since a share grows with both.
    shares(range(40, 64), "separate", methods, items=40)
    separate = shares(range(40), "given", sorted((tmp_path / "separate" / "subspaces").iterdir()))
    folded = shares(range(40), "folded", methods)
    assert separate["share"].between(folded["share_low"], folded["share_high"]).all()
