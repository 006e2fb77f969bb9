from collections import Counter
from itertools import product

import pandas as pd
import pytest
from helpers import EXAMPLES, public_data

import causalprobe as cp
from causalprobe.stimuli.frames import read_stimuli
from causalprobe.stimuli.items import candidate_frames, select_items
from causalprobe.stimuli.lexicon import CONSTRUCTIONS, read_lexicon
from causalprobe.stimuli.verbs import verb_list

HEADER = (EXAMPLES / "stimuli.csv").read_text().splitlines()[0]


def selected(model, design):
    design = design.resolved()
    return select_items(candidate_frames(design), design.items, model.tokenizer, model.max_pieces)


@pytest.mark.parametrize(
    ("index", "name"), list(enumerate(["subj_rel", "prep_anim", "prep_inanim"]))
)
def test_the_marvin_linzen_expansion_is_theirs(index, name):
    theirs = pd.read_csv(public_data("marvin-linzen", f"{name}.tsv"), sep="\t")
    ours = [
        tuple(frame.write(s, d, v).text.lower().removesuffix(".") for v in (s, not s))
        for frame in read_lexicon("marvin-linzen").frames(CONSTRUCTIONS[index])
        for s, d in product((False, True), repeat=2)
    ]
    assert sorted(ours) == sorted(zip(theirs["sentence_good"], theirs["sentence_bad"], strict=True))


def test_dropped_items_are_listed_with_their_reasons(bert):
    frames = read_lexicon("marvin-linzen").frames(CONSTRUCTIONS[2])
    items, dropped = select_items([frames], None, bert.tokenizer, 512)
    assert len(items) + len(dropped) == 2520
    assert not {"skater", "taxi driver"} & {item.distractor for item in items}
    assert {
        "the distractor 'skaters' is not a single piece",
        "the distractor's twin 'skaters' is not a single piece",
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
    frame = next(read_stimuli(EXAMPLES / "french-stimuli.csv"))
    sentence = frame.write(True, False, True)
    assert sentence.text == "Les rois qui suivent le député sont ici."
    assert sentence.text[slice(*sentence.spans["distractor"])] == "député"


def test_a_sentence_that_is_too_long_is_dropped(model, tmp_path):
    row = "x,The {subject} near the {distractor} {verb}%s.,pilot,pilots,king,kings,is,are"
    (tmp_path / "s.csv").write_text("\n".join([HEADER, row % "", row % "", row % (" old" * 50)]))
    items, dropped = selected(model, cp.Design(stimuli=tmp_path / "s.csv"))
    assert len(items) == 2
    assert set(dropped["reason"]) == {
        "it repeats an earlier item",
        "the sentence is longer than the limit of 40 pieces",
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
