from collections import Counter
from dataclasses import replace
from itertools import islice, product

import numpy as np
import pandas as pd
import pytest
from helpers import EXAMPLES, public_data
from inputs import REPORTS
from scipy.stats import chi2_contingency

import causalprobe as cp
from causalprobe.prompts.agreement.candidates import candidate_stimuli
from causalprobe.prompts.agreement.constructions import (
    CONSTRUCTIONS,
    crossed_stimuli,
    paper_stimuli,
    varied_templates,
)
from causalprobe.prompts.agreement.lexicon import read_lexicon
from causalprobe.prompts.agreement.stimuli import Stimulus, read_stimuli
from causalprobe.prompts.agreement.verbs import verb_list
from causalprobe.study.items import select_items
from causalprobe.study.sampling.assignment import assign_probes
from causalprobe.study.sampling.mass import clean_masses

HEADER = (EXAMPLES / "stimuli.csv").read_text().splitlines()[0]


def selected(model, design):
    design = design.resolved()
    return select_items(candidate_stimuli(design), design.items, model)


@pytest.mark.parametrize(
    ("index", "name"), list(enumerate(["subj_rel", "prep_anim", "prep_inanim"]))
)
def test_the_marvin_linzen_expansion_is_theirs(index, name):
    theirs = pd.read_csv(public_data("marvin-linzen", f"{name}.tsv"), sep="\t")
    ours = [
        tuple(stimulus.write(s, d, v).text.lower().removesuffix(".") for v in (s, not s))
        for stimulus in paper_stimuli(CONSTRUCTIONS[index], read_lexicon("marvin-linzen"), 0)
        for s, d in product((False, True), repeat=2)
    ]
    assert sorted(ours) == sorted(zip(theirs["sentence_good"], theirs["sentence_bad"], strict=True))


def test_dropped_items_are_listed_with_their_reasons(bert):
    stimuli = paper_stimuli(CONSTRUCTIONS[2], read_lexicon("marvin-linzen"), 0)
    items, dropped = select_items([stimuli], None, bert)
    assert len(items) + len(dropped) == 2520
    assert not {"skater", "taxi driver"} & {item.distractor for item in items}
    assert {
        "the distractor 'skaters' is not a single token",
        "the distractor's twin 'skaters' is not a single token",
    } <= set(dropped["reason"])


def test_the_wide_lexicon_is_wide_and_evenly_used(bert):
    lexicon = read_lexicon("wide")
    assert len(lexicon.subjects["animate"]) >= 60 and len(lexicon.subjects["inanimate"]) >= 40
    items, dropped = selected(bert, cp.Design(items=100))
    assert dropped.empty and Counter(item.dataset for item in items[:60]) == {
        i.dataset: 10 for i in items
    }
    for role in ("subject", "distractor"):
        assert set(Counter((i.dataset, getattr(i, role)) for i in items).values()) == {1, 2}
    assert len(verb_list(bert.tokenizer, None, [("is", "are")]).ids) == 500


def test_a_users_lexicon_and_verbs(model, tmp_path):
    (tmp_path / "nouns.csv").write_bytes(
        "Singular;Plural;Class\r\nélève;élèves;Animate\r\nchild;children;animate\r\n".encode(
            "cp1252"
        )
    )
    items, _ = selected(model, cp.Design(lexicon=tmp_path / "nouns.csv", items=2))
    assert {(item.subject, item.distractor) for item in items} == {
        ("élève", "child"),
        ("child", "élève"),
    }
    (tmp_path / "verbs.csv").write_text("singular,plural\nis,are\nswims,swim\n")
    assert verb_list(model.tokenizer, tmp_path / "verbs.csv", []).ids == (
        tuple(model.tokenizer.convert_tokens_to_ids(["is", "are"])),
    )


def test_foreign_sentences_are_not_scored_on_english_verbs(model):
    assert (
        verb_list(model.tokenizer, None, [("élève", "élèves")]).source == "the sentences' own verbs"
    )


def test_words_agree_with_either_noun():
    stimulus = next(read_stimuli(EXAMPLES / "french-stimuli.csv"))
    sentence = stimulus.write(True, False, True)
    assert sentence.text == "Les rois qui suivent le député sont ici."
    assert sentence.text[slice(*sentence.spans["distractor"])] == "député"


def test_a_feature_names_the_columns_and_the_datasets(model, tmp_path):
    header = HEADER.replace("singular", "Masculine").replace("plural", "Feminine")
    row = "x,The {subject} near the {distractor} {verb}.,pilot,pilots,king,kings,is,are"
    (tmp_path / "s.csv").write_text(f"{header}\n{row}")
    design = cp.Design(stimuli=tmp_path / "s.csv", feature="gender:masculine,feminine")
    assert [item.dataset for item in selected(model, design)[0]] == ["x-masculine", "x-feminine"]
    with pytest.raises(cp.InputError, match="subject_singular"):
        selected(model, cp.Design(stimuli=tmp_path / "s.csv"))


def test_a_sentence_that_is_too_long_is_dropped(model, tmp_path):
    row = "x,The {subject} near the {distractor} {verb}%s.,pilot,pilots,king,kings,is,are"
    (tmp_path / "s.csv").write_text("\n".join([HEADER, row % "", row % "", row % (" old" * 50)]))
    items, dropped = selected(model, cp.Design(stimuli=tmp_path / "s.csv"))
    assert len(items) == 2
    assert set(dropped["reason"]) == {
        "it repeats an earlier item",
        "the sentence is longer than the limit of 40 tokens",
    }


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (
            "x,The {subject} {verb}.,a,b,c,d,is,are",
            "line 3, column template: {distractor} must stand once",
        ),
        (
            "x,{subject} {distractor} {verb} {noun},a,b,c,d,is,are",
            "line 3, column template: {noun} names none",
        ),
        ("x,{subject} {distractor} {verb} {subject: a},a,b,c,d,is,are", "should read like"),
        ("x,{subject} {distractor} {verb,a,b,c,d,is,are", "a brace is not matched"),
        (
            "x,{subject} {distractor} {verb},a,,c,d,is,are",
            "line 3, column subject_plural: the cell is empty",
        ),
        ("x,{subject} {distractor} {verb},a,b,c,d,is,is", "line 3, column verb_plural"),
    ],
)
def test_a_faulty_row_is_named(row, message, tmp_path):
    (tmp_path / "s.csv").write_text(f"{HEADER}\n\n{row}\n")
    with pytest.raises(cp.InputError, match=message):
        list(read_stimuli(tmp_path / "s.csv"))


def test_the_varied_templates_are_the_candidates_of_highest_mass():
    table = pd.read_csv(REPORTS / "frames.csv")
    for kind, count in (("animate", 36), ("inanimate", 24)):
        best = table[table["class"] == kind].nlargest(count, "median_mass")
        assert sorted(best["template"]) == sorted(t.text for t in varied_templates(kind))
        assert best["median_mass"].min() >= 0.5
    texts = pd.Series([t.text for kind in ("animate", "inanimate") for t in varied_templates(kind)])
    assert texts.str.partition("{verb}")[0].nunique() == 60
    assert texts.str.contains("{distractor} {verb}", regex=False).sum() <= 30
    assert texts.str.partition("{subject}")[0].value_counts().max() <= 12


@pytest.fixture(scope="module")
def default_items(bert):
    items, dropped = selected(bert, cp.Design())
    assert dropped.empty
    return items


def test_bert_wants_a_present_tense_verb_in_the_varied_templates_and_not_the_papers(
    bert, default_items
):
    verbs = verb_list(bert.tokenizer, None, [("is", "are")])
    papers, _ = selected(bert, cp.Design(templates="paper", items=3))
    varied, paper = (np.median(clean_masses(bert, x[:18], verbs)) for x in (default_items, papers))
    assert varied > 0.5 > paper


def test_templates_and_links_are_used_evenly_and_meet_many_nouns(default_items):
    uses = Counter(item.template for item in default_items if item.plural)
    assert set(Counter(uses[t.text] for t in varied_templates("animate"))) == {3, 4}
    assert set(Counter(uses[t.text] for t in varied_templates("inanimate"))) == {2, 3}
    for construction, stimuli in zip(CONSTRUCTIONS, candidate_stimuli(cp.Design()), strict=True):
        table = pd.DataFrame(
            (f.label, f.template.split("{subject}")[1].split("{dis")[0], f.subject, f.distractor)
            for f in islice(stimuli, 720)
        ).set_axis(["template", "link", "subject", "distractor"], axis=1)
        assert set(table["link"].value_counts()) == {720 // len(construction.links)}
        met = table.groupby("template").nunique()
        assert met[["subject", "distractor"]].min(axis=None) >= 14 and met["link"].min() >= 2


def test_all_items_of_the_varied_templates_are_every_combination_once():
    construction, templates = CONSTRUCTIONS[2], varied_templates("inanimate")
    stimuli = list(crossed_stimuli(construction, read_lexicon("marvin-linzen"), templates, 0))
    assert len(stimuli) == len(set(stimuli)) == 9 * 10 * 2 * 24


@pytest.mark.parametrize(
    ("template", "label"),
    [
        (
            "A {subject} that {subject: is|are} by a {distractor} {verb}.",
            "A {subject} … {distractor} {verb}.",
        ),
        ("By the {Distractor}, the {subject} {verb}.", "By the {Distractor} … {subject} {verb}."),
        ("The {subject} {verb} the {distractor}.", "The {subject} … {verb} … {distractor}."),
    ],
)
def test_a_template_is_the_template_less_what_stands_between_its_nouns(template, label):
    assert Stimulus("x", template, ("a", "b"), ("c", "d"), ("is", "are")).label == label


def spread(items, factor, probes):
    counts = pd.crosstab(
        *(np.array([getattr(i, name) for i in items]) for name in (factor, "probe"))
    )
    counts = counts.reindex(columns=list(probes), fill_value=0)
    return (counts.max(axis=1) - counts.min(axis=1)).max()


@pytest.mark.parametrize("probes", ["a", "ab", "abcde", "abcdefg"])
def test_probes_are_in_balance_within_any_templates_and_datasets(probes, default_items):
    rng = np.random.default_rng(len(probes))
    lopsided = [
        replace(item, dataset=str(rng.geometric(0.4)), template=str(rng.geometric(0.1)))
        for item in default_items
    ]
    for items in (default_items, lopsided):
        turns = assign_probes(items, probes, seed=0)
        assert spread(turns, "dataset", probes) <= 1 and spread(turns, "template", probes) <= 1


def test_no_lemma_is_tied_to_a_probe(default_items):
    turns = pd.DataFrame(map(vars, assign_probes(default_items, "abcde", seed=0)))
    for role in ("subject", "distractor"):
        assert chi2_contingency(pd.crosstab(turns[role], turns["probe"])).pvalue > 0.05
