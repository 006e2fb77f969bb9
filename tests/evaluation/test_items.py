"""Minimal pairs before any model sees them: layouts, words, formulas and perturbations."""

import gzip
from collections import Counter

import pytest
from hypothesis import given, settings, strategies as st
from suites import save_suite
from treebanks import conllu, finite

from causalprobe.errors import InputError
from causalprobe.evaluation.arms import NAMES, choose_changes, perturbed
from causalprobe.evaluation.items.differences import contrast
from causalprobe.evaluation.items.formulas import Region, parse_formula
from causalprobe.evaluation.items.layouts.reading import read_files, read_minimal_pairs
from causalprobe.evaluation.items.pairs import MinimalPair, word_comparisons
from causalprobe.evaluation.scoring.slots import is_noun


def read(path, text):
    path.write_text(text, encoding="utf-8")
    return read_minimal_pairs(path)


def sentences(pairs):
    return [(pair.good, pair.bad) for pair in pairs]


def test_each_false_line_of_clams_pairs_with_the_true_one_before(tmp_path, capsys):
    text = "True\tich bin\nFalse\tich bist\nFalse\tich ist\n\nTRUE\tdu bist\nTrue\ter ist\nFalse\ter bin\n"
    assert sentences(read(tmp_path / "de.txt", text)) == [
        ("ich bin", "ich bist"),
        ("ich bin", "ich ist"),
        ("er ist", "er bin"),
    ]
    assert "1 True lines" in capsys.readouterr().err
    for faulty, cause in (
        ("False\ta\nTrue\tb", "no True line"),
        ("True\ta\nb", "line 2"),
        ("True\ta\tnote", "line 1"),
    ):
        with pytest.raises(InputError, match=cause):
            read(tmp_path / "de.txt", faulty)


GULORDAVA = (
    "pattern\tconstr_id\tsent_id\tform\tclass\ttype\tn_attr\tlen_context\tlen_prefix\tsent\n"
)


def test_gulordavas_forms_go_in_at_len_prefix(tmp_path):
    rows = [
        f"N_V\t7\t{number}\t{form}\t{label}\tgenerated\t1\t3\t4\tThe sleep of ideas {own} . <eos>\n"
        for number, form, label, own in (
            (1, "grow", "wrong", "sings"),
            (2, "falls", "correct", "eats"),
            (1, "grows", "correct", "sings"),
            (2, "fall", "wrong", "eats"),
        )
    ]
    first, second = read(tmp_path / "g.tab", GULORDAVA + "".join(rows))
    assert sentences([first]) == [("The sleep of ideas grows .", "The sleep of ideas grow .")]
    assert first.columns["n_attr"] == "1" and first.columns["distance"] == "3"
    assert first.columns["original"] == second.columns["original"] and "original" in first.factors
    resaved = GULORDAVA + "".join(rows).replace("\t4\t", "\t4.0\t")
    assert sentences(read(tmp_path / "g.tab", resaved)) == sentences([first, second])
    with pytest.raises(InputError, match="line 3: the sentence has no wrong form"):
        read(tmp_path / "g.tab", GULORDAVA + "".join(rows[:3]))
    with pytest.raises(InputError, match="has no word '40'"):
        read(tmp_path / "g.tab", GULORDAVA + rows[0].replace("\t4\t", "\t40\t"))


def test_linzens_sentences_take_their_verbs_from_the_gold_file(tmp_path):
    text, gold = tmp_path / "l.TEXT.gz", tmp_path / "l.gold"
    text.write_bytes(gzip.compress(b"keys to it are what is lost . <eos>\n"))
    with pytest.raises(InputError, match=r"needs l\.gold"):
        read_minimal_pairs(text)
    gold.write_text("3\tare\tis\t1\n")
    (pair,) = read_minimal_pairs(text)
    assert (pair.bad, pair.columns) == ("keys to it is what is lost .", {"attractors": "1"})
    with pytest.raises(InputError, match=r"give the \.text file"):
        read_minimal_pairs(gold)
    for faulty, cause in (("4\tare\tis\t1", "is not 'are'"), ("3\tare\tis\t1\n" * 2, "1 lines")):
        gold.write_text(faulty)
        with pytest.raises(InputError, match=cause):
            read_minimal_pairs(text)


def test_a_treebank_gives_its_subjects_and_verbs(tmp_path):
    text = conllu(
        "Keys key NOUN Number=Plur 8 nsubj",
        "to to ADP _ 3 case",
        "cabinet cabinet NOUN Number=Sing 1 nmod",
        "doors door NOUN Number=Plur 1 nmod",
        "Ann Ann PROPN Number=Sing 1 nmod",
        "aren't",
        f"are be AUX {finite('Plur')} 8 cop",
        "n't not PART _ 8 advmod",
        "here~ here ADV _ 0 root",
        ". . PUNCT _ 8 punct",
        comment="# newdoc id = d1",
    )
    dog, cat = "Dog dog NOUN Number=Sing 2 nsubj", "cat cat NOUN Number=Sing"
    text += conllu(dog, f"is be AUX {finite('Sing')} 0 root")
    text += conllu(dog, f"laughs laugh VERB {finite('Sing')} 0 root", comment="# newdoc id = d2")
    # No pair: one form for both numbers, a clash, a subject that follows, and one of two nouns.
    text += conllu(dog, f"put put VERB {finite('Sing', 'Past')} 0 root")
    text += conllu(dog, f"are be AUX {finite('Plur')} 0 root")
    text += conllu(f"is be AUX {finite('Sing')} 0 root", f"{cat} 1 nsubj")
    text += conllu(f"{cat} 3 nsubj", f"{cat} 1 conj", f"is be AUX {finite('Sing')} 0 root")
    pairs = read(tmp_path / "t.conllu", text)
    assert sentences(pairs) == [
        ("Keys to cabinet doors Ann aren't here.", "Keys to cabinet doors Ann isn't here."),
        ("Dog is", "Dog are"),
        ("Dog laughs", "Dog laugh"),
    ]
    names = ("document", "verb_lemma", "attractors", "distance")
    assert [[pair.columns[name] for name in names] for pair in pairs] == [
        ["d1", "be", "2", "5"],
        ["d1", "be", "0", "1"],
        ["d2", "laugh", "0", "1"],
    ]


def test_a_treebank_pair_is_not_given_away_by_elision(tmp_path):
    king, kings = "Roi roi NOUN Number=Sing", "Rois roi NOUN Number=Plur"
    one, many = f"est être AUX {finite('Sing')} 0 root", f"sont être AUX {finite('Plur')} 0 root"
    text = conllu(f"{king} 3 nsubj", "n'~ ne ADV _ 3 advmod", one)
    text += conllu(f"{kings} 3 nsubj", "ne ne ADV _ 3 advmod", many)
    with pytest.raises(InputError, match="gives no pair"):
        read(tmp_path / "t", text)
    assert sentences(read(tmp_path / "t", text + conllu(f"{king} 2 nsubj", one))) == [
        ("Roi est", "Roi sont")
    ]


@pytest.mark.parametrize(
    ("good", "bad", "label"),
    [
        ("लड़के खेलते हैं।", "लड़के खेलता हैं।", "खेलता|खेलते"),
        ("她有三匹马。", "她有三本马。", "匹|本"),
        ("He is, he is.", "He are, he is.", "are|is"),
        ("a b c d", "a x c y", "b c d|x c y"),
    ],
)
def test_words_are_found_in_any_script(good, bad, label):
    assert contrast(good, bad) == contrast(bad, good) == label


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ann sells this [plant]", True),
        ("Ann sells that [plant]", True),
        ("Ann sold that green [plant]", True),
        ("Ann sold these green [plants]", True),
        ("The [plants] are green", True),
        ("The guards that [plant]", False),
        ("The pilots near this guard [plant]", False),
        ("The pilot near those guards [plants]", False),
        ("The pilot near these men [plants]", False),
        ("This [plants]", False),
        ("These [plant]", False),
        ("One of those [is] here", False),
    ],
)
def test_a_noun_is_told_from_a_verb(text, expected):
    span = text.index("["), text.index("]") - 1
    plain = text.replace("[", "").replace("]", "")
    assert is_noun(plain, span, plain[span[1] - 1] != "s") == expected


A, B, C = "(1;%a%)", "(2;%b-c%)", "(*;%a%)"
FORMULAS = {
    f"{A} < {B}": lambda a, b, c: a < b,
    f"{A}-{B}-{C}>-1.5": lambda a, b, c: a - b - c > -1.5,
    f"{A}-[{B}-{C}]>0": lambda a, b, c: a - (b - c) > 0,
    f"[{A}<{B}] & [{B}<{C}] & {A}+{A}>{C}": lambda a, b, c: a < b < c < 2 * a,
    f"(({A} = {B}) | ({A} > {C})) & {B} > 1": lambda a, b, c: (a == b or a > c) and b > 1,
}


@pytest.mark.parametrize("text", FORMULAS)
def test_a_formula_holds_where_python_says_so(text):
    formula, regions = parse_formula(text, "s"), [("a", 1), ("b-c", 2), ("a", None)]
    outcomes = set()
    for number in range(6**3):
        values = number % 6, number // 6 % 6, number // 36
        slack = formula.slack({Region(*r): v for r, v in zip(regions, values, strict=True)})
        assert (slack > 0) == FORMULAS[text](*values)
        outcomes.add(slack > 0)
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    "text",
    [
        f"{A} < abs({B})",
        f"{A} < {B} < {C}",
        f"{A} + {B}",
        f"{A} < {B} | {B} < {C} & {A} < 1",
        f"[{A} < {B}",
        f"{A} < [{B}][{C}]",
        f"[{A} < {B}] + 1 > 0",
        "1 < 2",
        "",
        "[" * 3000 + f"{A} < 1" + "]" * 3000,
        "-" * 5000 + f"{A} < 1",
    ],
    ids=lambda text: text[:40],
)
def test_anything_else_is_no_formula(text):
    with pytest.raises(InputError, match="cannot read the formula"):
        parse_formula(text, "s")


AGREE = {"a": "The dog|is|old|.", "b": "The dog|are|old|."}


def test_only_a_comparison_of_the_differing_word_becomes_a_pair(tmp_path):
    def faults(formula):
        (pair,) = read_minimal_pairs(save_suite(tmp_path / "s.json", formula, AGREE))
        return [(own.good, bool(own.fault)) for own in word_comparisons(pair)]

    right, wrong = "The dog is old.", "The dog are old."
    assert faults("(2;%b%) > (2;%a%) & (*;%b%) < (*;%a%)") == [(right, False), (wrong, False)]
    old = {"region_number": 2, "l_operand": "a", "relation": "lessthan", "r_operand": "b"}
    assert faults(old) == [(right, False)]
    for formula in ("(3;%a%) < (3;%b%)", "(2;%a%) + 1 < (2;%b%)", "(2;%a%) < (2;%b%) | 1 < 2"):
        assert faults(formula) == [(right, True)]
    for formula, cause in (("(2;%a%) < (2;%c%)", "condition 'c'"), ("(9;%a%) < 1", "region 9")):
        with pytest.raises(InputError, match=f"item 1, lacks.* {cause}"):
            faults(formula)


@pytest.mark.parametrize(
    ("given", "metric"), [("MEAN", "mean"), ("all", "sum"), (["max", "sum"], "sum")]
)
def test_a_suite_that_lists_several_metrics_is_scored_on_sums(given, metric, tmp_path):
    (pair,) = read_minimal_pairs(
        save_suite(tmp_path / "s", "(2;%a%) < (2;%b%)", AGREE, metric=given)
    )
    assert pair.item.metric == metric


def test_files_of_one_name_keep_their_conditions_apart(tmp_path):
    paths = [save_suite(tmp_path / x, "(2;%a%) < (2;%b%)", AGREE, name="s") for x in "xy"]
    assert [pair.condition for pair in read_files(paths)] == ["s", f"s ({paths[1]})"]
    pooled = save_suite(tmp_path / "z", "(2;%a%) < (2;%b%)", AGREE, name="all")
    assert [pair.condition for pair in read_files([pooled])] == ["input_all"]


CHANGES = choose_changes(NAMES, None)
WORDS = st.lists(st.sampled_from(["the", "pilots", "l'élève", "of", "खेलते", "dog,"]), max_size=6)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(WORDS, WORDS, st.sampled_from(NAMES), st.integers(0, 9))
def test_a_perturbation_changes_both_beginnings_alike_and_nothing_else(before, after, name, seed):
    ends = [" ".join([verb, *after]) for verb in ("n'est", "n'ont")]
    pair = MinimalPair("c", *(" ".join([*before, end]) for end in ends))
    changed = perturbed(pair, name, CHANGES[name], seed)
    assert changed == perturbed(pair, name, CHANGES[name], seed)
    if changed.fault:
        assert len(set(before)) < 2 and name != "prefix"
        return
    assert changed.good.endswith(ends[0]) and changed.bad.endswith(ends[1])
    start = changed.good.removesuffix(ends[0]).split()
    assert start == changed.bad.removesuffix(ends[1]).split() and start != before
    if name == "typos":
        assert [(w[0], w[-1]) for w in start] == [(w[0], w[-1]) for w in before]
    elif name == "shuffle":
        assert Counter(start) == Counter(before)
    else:
        shorter, longer = (start, before) if name == "truncate" else (before, start)
        assert longer[len(longer) - len(shorter) :] == shorter


@pytest.mark.parametrize("name", NAMES)
def test_a_perturbation_follows_its_seed_and_spares_the_regions_that_are_read(name, tmp_path):
    item = {"a": "The tall pilot near|the dogs|is", "b": "The tall pilot near|the dogs|are"}
    (pair,) = read_minimal_pairs(save_suite(tmp_path / "s.json", "(2;%a%)+(3;%a%) < (3;%b%)", item))
    versions = [perturbed(pair, name, CHANGES[name], seed).item.sentences["b"] for seed in range(6)]
    assert len({own.text for own in versions}) > 1
    for own in versions:
        assert [own.text[slice(*own.span(n))].strip() for n in (2, 3)] == ["the dogs", "are"]
