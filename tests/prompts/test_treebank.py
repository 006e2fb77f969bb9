"""Stimuli from a treebank: what changes with a noun, and what is dropped."""

import gzip
from dataclasses import replace

import pandas as pd
import pytest
import tiny
from helpers import EXAMPLES
from treebanks import conllu, finite

import causalprobe as cp
from causalprobe.errors import InputError
from causalprobe.evaluation.items.layouts.reading import stimulus_pairs
from causalprobe.files.writing import sha256
from causalprobe.prompts.agreement.candidates import candidate_stimuli
from causalprobe.subspaces.probes.cautions import seen_caution

ONE, MANY, PART = "Number=Sing", "Number=Plur", "Tense=Past|VerbForm=Part"
MASC, FEM, DEF = "Gender=Masc", "Gender=Fem", "Definite=Def|PronType=Art"
WORDS = {
    **{n: f"{n} NOUN {ONE}" for n in ("dog", "child", "pet", "owl", "mud")},
    **{f"{n}s": f"{n} NOUN {MANY}" for n in ("dog", "pet", "owl")},
    "children": f"child NOUN {MANY}",
    "the": f"the DET {DEF}",
    **dict.fromkeys(("a", "an"), "a DET Definite=Ind|PronType=Art"),
    "each": "each DET PronType=Tot",
    "two": "two NUM _",
    "that": "that PRON PronType=Rel",
    "itself": f"itself PRON {ONE}|Person=3|PronType=Prs|Reflex=Yes",
    "rex": f"Rex PROPN {ONE}",
    "is": f"be AUX {finite('Sing')}",
    "are": f"be AUX {finite('Plur')}",
    "likes": f"like VERB {finite('Sing')}",
    "liked": f"like VERB {finite('Sing', 'Past')}",
    "tall": "tall ADJ _",
    "tal": "tall ADJ Typo=Yes",
    **{word: f"{word} ADP _" for word in ("near", "among", "as", "of", "de")},
    "and": "and CCONJ _",
    **{mark: f"{mark} PUNCT _" for mark in ("{subject}", "}", "-")},
    "le": f"le DET {DEF}|{MASC}|{ONE}",
    "l'": f"le DET {DEF}|{ONE}",
    "les": f"le DET {DEF}|{MANY}",
    "son": f"son DET {ONE}|Poss=Yes",
    "un": f"un DET Definite=Ind|PronType=Art|{MASC}|{ONE}",
    "des": f"un DET Definite=Ind|PronType=Art|{MANY}",
    "d'": "de ADP _",
    "que": "que PRON PronType=Rel",
    "lequel": f"lequel PRON {MASC}|{ONE}|PronType=Rel",
    "sheep": f"sheep NOUN {ONE}",
    "roi": f"roi NOUN {MASC}|{ONE}",
    "rois": f"roi NOUN {MASC}|{MANY}",
    "amie": f"amie NOUN {FEM}|{ONE}",
    "amies": f"amie NOUN {FEM}|{MANY}",
    "est": f"être AUX {finite('Sing')}",
    "sont": f"être AUX {finite('Plur')}",
    "avait": f"avoir AUX {finite('Sing', 'Imp')}",
    "avaient": f"avoir AUX {finite('Plur', 'Imp')}",
    "élu": f"élire VERB {MASC}|{ONE}|{PART}",
    "élus": f"élire VERB {MASC}|{MANY}|{PART}",
    "aimée": f"aimer VERB {FEM}|{ONE}|{PART}",
    "aimées": f"aimer VERB {FEM}|{MANY}|{PART}",
    "invitée": f"inviter VERB {FEM}|{ONE}|{PART}",
}


def sentence(text, name="other"):
    """Each word is `form/head/relation`; a form alone is the contraction of the next two."""
    rows = []
    for word in text.split():
        form, *tree = word.split("/")
        rows.append(
            " ".join([form, WORDS[form.lower().rstrip("~")], *tree]) if tree else word,
        )
    return conllu(*rows, comment=f"# sent_id = {name}")


PLAIN = "The/2/det dog/7/nsubj near/5/case the/5/det child/2/nmod is/7/cop tall/0/root"
FORMS = [
    "a/2/det dog/0/root",
    "each/2/det dog/0/root",
    "an/2/det owl/0/root",
    *(f"{word}/0/root" for word in ("dogs", "children", "pets", "owls", "are", "sont", "avaient")),
    *(f"{word}/0/root" for word in ("élus", "aimée", "aimées")),
    *["among/3/case the/3/det dogs/0/root"] * 5,
    "du de/3/case le/3/det roi/0/root",
    "des de/3/case les/3/det rois/0/root",
    "des/2/det rois/0/root",
    "l'~/2/det amie/0/root",
    "les/2/det amies/0/root",
    "est/2/cop roi/0/root",
    PLAIN,
]


def treebank(tmp_path, text):
    path = tmp_path / "sentences.txt"
    others = "".join(map(sentence, FORMS)) + conllu(f"sheep sheep NOUN {MANY} 0 root")
    path.write_text(others + sentence(text, "tested"), encoding="utf-8")
    return path


def stimulus_of(tmp_path, text):
    (stimuli,) = candidate_stimuli(cp.Design(stimuli=treebank(tmp_path, text)))
    (stimulus,) = (stimulus for stimulus in stimuli if stimulus.label == "tested")
    return stimulus


@pytest.mark.parametrize(
    ("text", "plural_subject", "plural_distractor"),
    [
        (PLAIN, "The dogs near the child are tall", "The dog near the children is tall"),
        (
            "A/2/det dog/6/nsubj near/4/case owls/2/nmod is/6/cop tall/0/root",
            "Dogs near an owl are tall",
            "A dog near owls is tall",
        ),
        (
            "Dogs/6/nsubj near/4/case the/4/det child/1/nmod are/6/cop tall/0/root",
            "Dogs near the child are tall",
            "A dog near the children is tall",
        ),
        (
            "The/2/det dog/9/nsubj that/4/nsubj likes/2/acl:relcl the/6/det child/4/obj is/9/cop "
            "a/9/det pet/0/root",
            "The dogs that like the child are pets",
            "The dog that likes the children is a pet",
        ),
        (
            f"{PLAIN} and/9/cc likes/7/conj mud/9/obj",
            "The dogs near the child are tall and like mud",
            "The dog near the children is tall and likes mud",
        ),
        (
            "The/2/det dog/9/nsubj the/4/det child/5/nsubj liked/2/acl:relcl {subject}/2/punct "
            "}/2/punct is/9/cop tall/0/root",
            "The dogs the child liked {subject} } are tall",
            "The dog the children liked {subject} } is tall",
        ),
        (
            "Le/2/det roi/8/nsubj de/5/case l'~/5/det amie/2/nmod invitée/5/acl est/8/aux élu/0/root",
            "Les rois de l'amie invitée sont élus",
            "Le roi des amies invitées est élu",
        ),
        (
            "Les/2/det amies/7/nsubj des de/5/case les/5/det rois/2/nmod sont/7/aux aimées/0/root",
            "Les amies du roi sont aimées",
            "L'amie des rois est aimée",
        ),
        (
            "Le/2/det roi/7/nsubj du de/5/case le/5/det roi/2/nmod avait/7/aux élu/0/root",
            "Les rois du roi avaient élu",
            "Le roi des rois avait élu",
        ),
    ],
)
def test_what_agrees_with_a_noun_changes_with_it(tmp_path, text, plural_subject, plural_distractor):
    stimulus = stimulus_of(tmp_path, text)
    assert not stimulus.fault
    assert stimulus.write(True, False, True).text == plural_subject
    assert stimulus.write(False, True, False).text == plural_distractor
    wrong = stimulus.write(False, True, True)
    words = [wrong.text[slice(*wrong.spans[role])] for role in ("subject", "distractor", "verb")]
    assert words == [stimulus.subject[0], stimulus.distractor[1], stimulus.verb[1]]


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("the/5/det", "each/5/det", "'each' is the noun's det"),
        ("the/5/det", "-/5/punct", "end of a longer word"),
        ("the/5/det", "tall/5/amod", "may be a mass noun"),
        ("the/5/det", "thechild the/5/det", "fused with another word"),
        ("near/5/case the/5/det child/2/nmod", "}/5/punct the/5/det child/7/nsubj", "both nouns"),
        ("the/5/det child", "tall/5/amod dogs", "no sure one for its singular"),
        ("the/5/det child", "two/5/nummod children", "'two' is the noun's nummod"),
        ("near/5/case the/5/det child", "among/5/case the/5/det dogs", "'among' hardly occurs"),
        ("near/5/case", "tall/5/amod", "'child' is the noun's nmod"),
        ("child/2/nmod", "child/2/compound", "marked compound"),
        ("child", "mud", "'mud' has no sure form"),
        ("child", "sheep", "'sheep' is the same in both numbers"),
        ("near/5/case the/5/det child", "d'~/5/case un/5/det roi", "the word before it"),
        (
            "tall/0/root",
            "tall/0/root lequel/9/nsubj likes/5/acl:relcl",
            "'lequel' may refer",
        ),
        (
            "tall/0/root",
            "tall/0/root que/10/obj Rex/10/nsubj élu/5/acl:relcl",
            "'élu' may agree with an object",
        ),
        ("child", "Rex", "'Rex' is not a common noun"),
        ("is/7/cop tall/0/root", "tall/7/advmod liked/0/root", "'liked' has no known form"),
        ("tall/0/root", "tal/0/root", "'tal' is marked as a typo"),
        ("tall/0/root", "Rex/0/root", "'Rex' is a predicate"),
        ("tall/0/root", "tall/0/root as/9/case pet/7/obl", "'pet' is a predicate"),
        ("tall/0/root", "tall/0/root each/7/advmod", "'each' may count"),
        ("tall/0/root", "tall/0/root itself/7/obl", "'itself' may refer"),
        ("tall/0/root", "tall/0/root son/9/det roi/7/obl", "'son' may refer"),
        ("tall/0/root", "tall/8/conj tall/7/conj", "do not form one tree"),
        (
            "The/2/det dog/7/nsubj near/5/case the/5/det child/2/nmod is",
            "tall/7/advmod dogs/7/nsubj of/5/case tall/7/advmod owls/2/nmod are",
            "of which a part is taken",
        ),
    ],
)
def test_what_is_in_doubt_is_dropped_with_its_reason(tmp_path, old, new, reason):
    assert reason in stimulus_of(tmp_path, PLAIN.replace(old, new)).fault


def test_a_run_takes_a_treebank_and_lists_what_it_dropped(tmp_path, model):
    path = treebank(tmp_path, PLAIN.replace("child", "mud"))
    text = path.read_text("utf-8").replace("dog", "pilot")  # a word that the tiny model has
    path.write_text(text, "utf-8")
    probe = replace(tiny.random_probe(), training={"treebank": "t.conllu", "sha256": sha256(path)})
    design = cp.Design(stimuli=path, arms="match-subject", radii=1)
    run = cp.sample(tmp_path / "run", design, model=model, probe=probe)
    samples = pd.read_parquet(run.path / "samples")
    assert set(zip(samples["dataset"], samples["item"], samples["template"], strict=True)) == {
        ("natural-singular", "The pilot near the children is tall", "other"),
        ("natural-plural", "The pilots near the child are tall", "other"),
    }
    dropped = pd.read_csv(run.path / "dropped.csv")
    assert set(dropped["item"]) == {"The pilot near the mud is tall"}
    assert dropped["reason"].str.startswith("'mud' has no sure form").all()
    assert "the content of t.conllu" in (run.path / "manifest.json").read_text("utf-8")
    assert len(list(stimulus_pairs(design))) == 4

    packed = tmp_path / "t.conllu.gz"
    packed.write_bytes(gzip.compress(text.replace("\n", "\r\n").encode("utf-16")))
    assert candidate_stimuli(cp.Design(stimuli=packed)) == candidate_stimuli(design)
    assert seen_caution(probe, packed)
    assert not seen_caution(probe, packed.rename(tmp_path / "u.conllu.gz"))


def test_a_treebank_that_gives_nothing_is_refused(tmp_path):
    path = tmp_path / "t"
    path.write_text(sentence(PLAIN, "s1"))
    with pytest.raises(InputError, match=r"gives no item.* In s1, 'is' has no known form"):
        candidate_stimuli(cp.Design(stimuli=path))
    with pytest.raises(InputError, match="about number alone"):
        candidate_stimuli(cp.Design(stimuli=path, feature="gender:masculine,feminine"))


def test_a_table_with_numbered_rows_is_no_treebank(tmp_path):
    table = pd.read_csv(EXAMPLES / "french-stimuli.csv").assign(note="x")
    table.index += 1
    table.to_csv(tmp_path / "t.tsv", sep="\t")
    assert sum(map(len, candidate_stimuli(cp.Design(stimuli=tmp_path / "t.tsv")))) == len(table)
