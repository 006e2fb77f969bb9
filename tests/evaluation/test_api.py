"""`evaluate`'s scores against plain passes of the unmodified model, and its tests and intervals."""

import math
import shutil
from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import tiny
import torch
import transformers
from helpers import public_data
from oracle import unmodified, unmodified_decoder
from suites import save_suite
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import causalprobe as cp
from causalprobe.evaluation.analysis import breakdown
from causalprobe.evaluation.factors import PairFactors

NOUNS = [
    "pilot",
    "king",
    "doctor",
    "actor",
    "boy",
    "girl",
    "author",
    "surgeon",
    "farmer",
    "senator",
    "teacher",
    "officer",
    "manager",
    "customer",
    "dancer",
    "architect",
]


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    return cp.load_model(tiny.save_model(tmp_path_factory.mktemp("gpt2"), "gpt2"), device="cpu")


def save_pairs(folder, *pairs, **columns):
    table = pd.DataFrame(pairs, columns=["sentence_good", "sentence_bad"]).assign(**columns)
    table.to_csv(folder / "p.csv", index=False)
    return folder / "p.csv"


@cache
def plain_network(name, causal):
    return unmodified_decoder(name) if causal else unmodified(name)


@torch.no_grad()
def plain_log_probs(model, text, start=True, whole_words=True):
    """Of each token of the text, from one whole pass for each."""
    network, tokenizer = plain_network(model.name, model.causal), model.tokenizer
    ids = tokenizer(text)["input_ids"]
    if model.causal:
        ids = [tokenizer.bos_token_id] * start + ids
        logits = network(input_ids=torch.tensor([ids])).logits[0].log_softmax(1)
        return [float(logits[at - 1, ids[at]]) for at in range(1, len(ids))]
    tokenized, scores = tokenizer.convert_ids_to_tokens(ids), []
    for at in range(1, len(ids) - 1):
        masked, end = torch.tensor([ids]), at + 1
        while whole_words and tokenized[end].startswith("##"):
            end += 1
        masked[0, at:end] = tokenizer.mask_token_id
        scores.append(float(network(input_ids=masked).logits[0, at].log_softmax(0)[ids[at]]))
    return scores


@pytest.mark.parametrize("kind", ["model", "gpt2"])
def test_a_sentences_score_is_the_sum_over_plain_passes(kind, request, tmp_path):
    model = request.getfixturevalue(kind)
    pairs = [("The dog is old.", "The dog are old."), ("The dog is old.", "A king has a dog.")]
    if kind == "model":  # whose tokens are swim ##s and null ##s
        pairs.append(("The null swims.", "The nulls swim."))
    unusable = [("The dog.", "The dog."), ("The dog.", "The zzz."), ("The " * 50 + ".", "A dog.")]
    file = save_pairs(tmp_path, *pairs, *unusable)
    scored = cp.evaluate(file, model=model, score="sentence").pairs
    plain = np.array([[sum(plain_log_probs(model, text)) for text in pair] for pair in pairs])
    good = scored[: len(pairs)]
    assert good[["log_p_good", "log_p_bad"]].to_numpy() == pytest.approx(plain, abs=1e-3)
    assert list(good["margin"]) == pytest.approx(list(plain[:, 0] - plain[:, 1]), abs=1e-3)
    assert list(good["sd"]) == list(plain[:, 0] < plain[:, 1])
    causes = ("the same", "not in the vocabulary", "longer than")
    for cause, (_, row) in zip(causes, scored[len(pairs) :].iterrows(), strict=True):
        assert cause in row["reason"] and math.isnan(row["sd"])


@pytest.mark.parametrize("start", [True, False])
def test_a_causal_model_scores_sentences_unless_asked_for_the_word(start, gpt2, tmp_path):
    pairs = [("The dog is old.", "The dog are old."), ("The dog is old.", "A dog is old.")]
    file, options = save_pairs(tmp_path, *pairs), {"model": gpt2, "start_token": start}
    good, bad = (plain_log_probs(gpt2, text, start) for text in pairs[0])
    by_sentence, by_word = cp.evaluate(file, **options), cp.evaluate(file, score="word", **options)
    assert by_sentence.pairs["margin"][0] == pytest.approx(sum(good) - sum(bad), abs=1e-3)
    assert by_word.pairs["margin"][0] == pytest.approx(good[-3] - bad[-3], abs=1e-3)
    assert set(by_sentence.errors["start_token"]) == {"<s>" if start else ""}
    for result in (by_sentence, by_word):
        assert ("without a start token" in result.pairs["reason"][1]) != start


@pytest.mark.parametrize("kind", ["model", "gpt2"])
@pytest.mark.parametrize("metric", ["sum", "mean"])
def test_a_suite_is_scored_by_its_formula_on_regions_in_bits(kind, metric, request, tmp_path):
    model = request.getfixturevalue(kind)
    items = [{"a": f"the {n}||is tall|.", "b": f"the {n}|,| is tall|."} for n in NOUNS[:8]]
    file = save_suite(tmp_path / "s.json", "[(3;%a%) - (3;%b%)] > 0.01", *items, metric=metric)
    result = cp.evaluate(file, model=model, score="sentence")
    bits = {
        (noun, comma): -getattr(np, metric)(plain_log_probs(model, text)[-3:-1]) / math.log(2)
        for noun in NOUNS[:8]
        for comma, text in enumerate((f"the {noun} is tall.", f"the {noun}, is tall."))
    }
    slack = np.array([bits[noun, 0] - bits[noun, 1] - 0.01 for noun in NOUNS[:8]])
    regions = result.regions.query("region == 3")
    assert list(regions["surprisal"]) == pytest.approx(list(bits.values()), abs=1e-3)
    assert list(result.pairs["margin"]) == pytest.approx(list(slack * math.log(2)), abs=1e-3)
    assert list(result.pairs["sd"]) == list(slack < 0) and set(result.pairs["condition"]) == {"s"}
    by_word = cp.evaluate(file, model=model, score="word")
    assert by_word.pairs["sd"].isna().all() and "--score sentence takes" in str(by_word)


def test_equal_surprisals_do_not_satisfy_a_strict_comparison(gpt2, tmp_path):
    items = [{"a": f"the {noun}|is", "b": f"the {noun}|are old"} for noun in NOUNS]
    for sign, error in (("<", 1), (">", 1), ("=", 0)):
        file = save_suite(tmp_path / "s.json", f"(1;%a%) {sign} (1;%b%)", *items)
        assert set(cp.evaluate(file, model=gpt2).pairs["sd"]) == {error}


@pytest.mark.slow
def test_distilgpt2_has_its_published_syntaxgym_accuracy():
    files = [public_data("syntaxgym", f"{name}.json") for name in ("number_prep", "subordination")]
    pairs = cp.evaluate(files, model="distilgpt2", start_token=False, device="cpu").pairs
    assert list(1 - pairs.groupby("suite")["sd"].mean()) == pytest.approx([0.579, 0.217], abs=1e-3)


def test_a_word_is_found_in_any_script_and_verb_metrics_need_a_verb(tiny_folder, tmp_path):
    tokenized = (
        "[CLS] [PAD] [SEP] [UNK] [MASK] . ' t The A dog has this is are isn aren plant plants"
    )
    tokenized += " लड़के खेलते खेलता 她 ##有 ##三匹 ##三本 ##马"
    tokenizer = Tokenizer(models.WordPiece({x: i for i, x in enumerate(tokenized.split())}))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
    folder = shutil.copytree(tiny_folder, tmp_path / "model")
    saved = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, mask_token="[MASK]")
    network = unmodified(tiny_folder)
    network.resize_token_embeddings(len(saved), mean_resizing=False)
    saved.save_pretrained(folder), network.save_pretrained(folder)
    file = save_pairs(
        tmp_path,
        ("The dog plants.", "The dog plant."),
        ("A dog has this plant.", "A dog has this plants."),
        ("The dog isn't.", "The dog aren't."),
        ("लड़के खेलते", "लड़के खेलता"),
        ("她有三匹马", "她有三本马"),
    )
    pairs = cp.evaluate(file, model=folder, as_is=True).pairs
    assert pairs["sd"].notna().all() and list(pairs["prob"].notna()) == [True] + [False] * 4
    assert "noun" in pairs["reason"][1] and """"isn't" is a contraction""" in pairs["reason"][2]
    # The tokenizer takes the last sentence for one word, whose tokens must not hide each other.
    model = cp.load_model(folder, device="cpu")
    by_sentence = cp.evaluate(file, model=model, score="sentence", as_is=True).pairs
    plain = sum(plain_log_probs(model, "她有三匹马", whole_words=False))
    assert by_sentence["log_p_good"][4] == pytest.approx(plain, abs=1e-3)


def test_pairs_keep_their_columns_and_say_what_was_added(model, tmp_path):
    pairs = ("the dog is old", "the dog are old"), ("The dog is.", "The dog are.")
    columns = {"pairID": ["007", "8"], "Rating": ["-1.5", "2.25"], "margin": ["=A1", "wide"]}
    result = cp.evaluate(
        save_pairs(tmp_path, *pairs, **columns), tmp_path / "out", model=model, as_is=False
    )
    written = pd.read_csv(tmp_path / "out" / "pairs.csv", dtype=str)
    assert written[["pairID", "Rating", "input_margin"]].to_numpy().tolist() == [
        ["007", "-1.5", "'=A1"],
        ["8", "2.25", "wide"],
    ]
    assert list(result.pairs["margin"] < 0) == list(result.pairs["sd"])
    assert "added to 1 of 2 pairs" in str(result)
    as_written = cp.evaluate(tmp_path / "p.csv", model=model)
    assert as_written.pairs["sentence_good"][0] == "the dog is old"
    assert "missing in 1 of 2 pairs" in str(as_written)


def agreeing(folder):
    rows = [(n, d) for at, n in enumerate(NOUNS) for d in (NOUNS[at - 1], NOUNS[at - 5])]
    pairs = [[f"The {n} near the {d}s {verb} old." for verb in ("is", "are")] for n, d in rows]
    return save_pairs(folder, *pairs, noun=[noun for noun, _ in rows])


@pytest.mark.slow
def test_the_paired_tests_are_those_of_test_on_pairs_csv(model, gpt2, invoke, tmp_path):
    copy = shutil.copytree(model.name, tmp_path / "copy")
    models = ("--model", model.name, "--model", gpt2.name, "--model", copy)
    printed = invoke(
        "evaluate",
        agreeing(tmp_path),
        *models,
        "--perturb",
        "shuffle,truncate",
        "--out",
        tmp_path / "e",
    )
    assert "generalise over opening (16)." in printed and "contrast fixed" in printed
    tests = pd.read_csv(tmp_path / "e" / "tests.csv").query("outcome == 'margin'")
    pairs = pd.read_csv(tmp_path / "e" / "pairs.csv")
    assert len(tests) == 3 * 2 + 3 and pairs["log_p_good"].notna().all()
    for rows, condition, reference, own in (
        (pairs["model"] == gpt2.name, "perturbation", "none", tests["against"] == "unperturbed"),
        (pairs["perturbation"] == "none", "model", model.name, tests["against"] == model.name),
    ):
        options = {"condition": condition, "reference": reference, "clusters": "opening"}
        alone = cp.paired_test(pairs[rows], outcome="margin", unit="pair", **options).tests
        for _, test in tests[own & (tests["model"] == gpt2.name)].iterrows():
            same = alone.set_index("condition").loc[test[condition], ["estimate", "se", "df"]]
            assert list(test[same.index]) == pytest.approx(list(same))
    null = tests.set_index(["model", "against"]).sort_index().loc[(str(copy), model.name)]
    assert (null["estimate"], null["verdict"]) == (0, "inconclusive")


@pytest.mark.parametrize("score", ["word", "sentence"])
def test_rounding_is_no_difference_and_no_error(score, gpt2, tmp_path):
    """One copy prefers "are" by a rounding error, as another device or kernel might."""
    network = unmodified_decoder(gpt2.name).requires_grad_(False)
    network.config.tie_word_embeddings = False
    output = network.lm_head.weight = torch.nn.Parameter(network.lm_head.weight.clone(), False)
    right, wrong = gpt2.tokenizer(" is are")["input_ids"]
    network.transformer.wte.weight[wrong] = network.transformer.wte.weight[right]
    for name, rounding in (("tied", 0), ("rounded", 2e-6)):
        output[wrong] = output[right] * (1 + rounding)
        network.save_pretrained(shutil.copytree(gpt2.name, tmp_path / name))
    models = [tmp_path / "tied", tmp_path / "rounded"]
    result = cp.evaluate(agreeing(tmp_path), model=models, score=score)
    assert -1e-4 < result.pairs["margin"].min() < 0 and not result.pairs["sd"].any()
    assert list(result.tests["estimate"]) == [0, 0]


@pytest.mark.slow
def test_the_results_of_another_file_are_kept(model, tmp_path):
    out = tmp_path / "e"
    cp.evaluate(agreeing(tmp_path), out, model=model, perturb="typos")
    first = {path.name: path.read_bytes() for path in out.glob("[a-z]*")}
    other = save_pairs(tmp_path, ("The dog is old.", "The dog are old."))
    for _ in range(2):
        cp.evaluate(other, out, model=model)
    (kept,) = out.glob("superseded-*")
    assert {path.name: path.read_bytes() for path in kept.iterdir()} == first and len(first) == 6
    assert len(pd.read_csv(out / "pairs.csv")) == 1
    for outcome in ("margin", "sd"):
        cp.paired_test(kept / "pairs.csv", tmp_path / "t", outcome=outcome)
    assert (tmp_path / "t" / "superseded-1" / "tests.csv").exists()


def test_an_evaluation_replaces_an_earlier_one_whole_and_never_its_input(model, tmp_path):
    file, out = agreeing(tmp_path), tmp_path / "e"
    cp.evaluate(file, out, model=model, perturb="typos")
    assert (out / "tests.csv").exists()
    cp.evaluate(file, out, model=model)
    assert not (out / "tests.csv").exists()
    cp.paired_test(out / "pairs.csv", out, outcome="margin")
    cp.evaluate(file, out, model=model)
    assert (out / "tests.csv").exists()
    with pytest.raises(cp.InputError, match="own input"):
        cp.evaluate(out / "pairs.csv", out, model=model)


def test_only_our_own_files_are_replaced_unless_asked(model, invoke, tmp_path):
    file, out = agreeing(tmp_path), tmp_path / "e"
    out.mkdir()
    released = "condition,sentence_good,sentence_bad,subject,distractor,prob,sd,pmv,evv"
    (out / "pairs.csv").write_text(f"{released},single_pieces,reason\n")
    (out / "evaluation.csv").write_text("my notes\n")
    with pytest.raises(cp.InputError, match=r"evaluation\.csv is not causalprobe's"):
        cp.evaluate(file, out, model=model)
    assert (out / "evaluation.csv").read_text() == "my notes\n"
    (out / "evaluation.csv").rename(out / "tests.csv")
    cp.evaluate(file, out, model=model)
    assert (out / "tests.csv").read_text() == "my notes\n"
    assert len(pd.read_csv(out / "pairs.csv")) == 32
    invoke("evaluate", file, "--model", model.name, "--perturb=typos", "--out", out, "--overwrite")
    assert set(pd.read_csv(out / "tests.csv")["perturbation"]) == {"typos"}


def test_bart_is_scored_although_it_cannot_be_patched(tmp_path):
    sizes = {"decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
    folder = tiny.save_model(tmp_path / "model", "bart", **sizes)
    file = save_pairs(tmp_path, ("The dog is old.", "The dog are old."))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ids = tokenizer("The dog [MASK] old.", return_tensors="pt")["input_ids"]
    with torch.no_grad():
        logits = unmodified(folder)(input_ids=ids).logits[0, 3]
    right, wrong = logits[tokenizer.convert_tokens_to_ids(["is", "are"])].tolist()
    margin = cp.evaluate(file, model=folder).pairs["margin"][0]
    assert margin == pytest.approx(right - wrong, abs=1e-3)
    for path in (tmp_path / "model").glob("*token*"):
        path.unlink()
    with pytest.raises(cp.InputError):
        cp.evaluate(file, model=folder)


def test_bert_loses_its_margin_with_the_start_of_the_sentence(bert, tmp_path):
    tests = cp.evaluate(agreeing(tmp_path), model=bert, perturb="truncate", clusters="noun").tests
    assert list(tests.query("outcome == 'margin'")["verdict"]) == ["lower"]
    assert set(tests["covers"]) == {"noun (16)"}


def test_errors_by_attractors_are_clustered_by_document():
    rng, document = np.random.default_rng(0), np.repeat(np.arange(60), 20)
    attractors = np.tile([0, 5], 600)
    risk = rng.uniform(0, 0.6, 60)[document] + 0.06 * attractors
    pairs = pd.DataFrame({"document": document, "attractors": attractors, "pair": range(1200)})
    pairs = pairs.assign(condition="c", subject="", distractor="", sd=rng.random(1200) < risk)
    pairs[["prob", "pmv", "evv"]] = np.nan
    rates = breakdown(pairs, PairFactors(("document",))).query("metric == 'sd'")
    assert list(rates["level"]) == ["0", "4 or more"]
    for (_, rate), (_, own) in zip(rates.iterrows(), pairs.groupby("attractors"), strict=True):
        clustered = {"cov_type": "cluster", "cov_kwds": {"groups": own["document"]}, "use_t": True}
        fit = sm.OLS(own["sd"].astype(float), np.ones(len(own))).fit(**clustered)
        assert [rate["ci_low"], rate["ci_high"]] == pytest.approx(
            list(fit.conf_int().iloc[0]), abs=0.004
        )
        assert rate["interval"] == "clustered by document (60)"
    halves = breakdown(pairs.assign(condition=np.where(document < 20, "a", "b")), PairFactors())
    halves = halves.query("metric == 'sd'").set_index("condition")
    assert list(halves.loc["all", "error"]) == list(rates["error"])
    assert list(halves["scored"]) == [600, 600, 200, 200, 400, 400]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"score": "words"}, "choose one of word, sentence"),
        ({"as_is": "no"}, "as_is"),
        ({"perturb": "typo"}, "choose one of typos"),
        ({"prefixes": "p.txt"}, "--perturb prefix"),
        ({"clusters": "verb"}, "no column verb"),
        ({"model": ["gpt2", "openai-community/gpt2"]}, "only once"),
    ],
)
def test_a_faulty_option_is_named(options, cause, model, tmp_path):
    with pytest.raises(cp.InputError, match=cause):
        cp.evaluate(agreeing(tmp_path), **{"model": model} | options)


@pytest.mark.parametrize("score", ["word", "sentence"])
def test_an_output_that_is_no_number_is_not_scored_as_right(score, tiny_folder, tmp_path):
    network = transformers.AutoModelForMaskedLM.from_pretrained(tiny_folder)
    model = cp.load_model(
        network, tokenizer=transformers.AutoTokenizer.from_pretrained(tiny_folder)
    )
    # Only a long sentence meets it, as only some overflow in half precision.
    network.base_model.embeddings.position_embeddings.weight.data[20] = math.nan
    start = "the pilot " + "near the king " * 7
    save_pairs(tmp_path, (f"{start}is old", f"{start}are old"))
    with pytest.raises(cp.InputError, match="not finite for some sentences"):
        cp.evaluate(tmp_path / "p.csv", model=model, score=score)
