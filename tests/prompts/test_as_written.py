"""A prompt is data: every score equals the plain model's on the tokenizer's own ids for the text."""

import json

import bytewise
import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from patched import effects, samples
from suites import save_suite

import causalprobe as cp
from causalprobe.evaluation.items.layouts.reading import read_minimal_pairs
from causalprobe.prompts.pairs import PromptPair

ODD = [" ", "  ", "\t", "\n", "\n\n", "\r", "\r\n", "\xa0", "\u2028", "\u200b", "\ufeff", "\x0c"]
ODD += ["<s>", "</s>", '"', "'", ",", ";", "=", "-", "'=", "#", "NA", "007", "the", "The", " king"]
ODD += ["é", "e\u0301", "ﬁ", "猫", "שלום", "लड़के", "🙂"]
WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False, lineterminator="\r\n"),
    "tsv": lambda table, path: table.to_csv(path, index=False, lineterminator="\r\n", sep="\t"),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "parquet": lambda table, path: table.to_parquet(path),
}
CASES = [*((format, "causal") for format in WRITERS), ("csv", "own-start"), ("jsonl", "masked")]


class Plain:
    """A model as causalprobe loads it, and as transformers does."""

    def __init__(self, folder, kind):
        self.model = cp.load_model(bytewise.save_model(folder, kind), device="cpu")
        self.masked = kind == "masked"
        auto = (
            transformers.AutoModelForMaskedLM if self.masked else transformers.AutoModelForCausalLM
        )
        self.network = auto.from_pretrained(folder).requires_grad_(False)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)

    def own(self, text):
        return self.tokenizer(text, add_special_tokens=False)["input_ids"]

    def ids(self, text):
        own = self.own(text)
        return [0] * (own[:1] != [0]) + own + [2] * (self.masked and own[-1:] != [2])

    def log_probs(self, ids):
        return self.network(input_ids=torch.tensor([ids])).logits[0].log_softmax(1)

    def log_p(self, text):
        ids = self.ids(text)
        return float(self.log_probs(ids)[range(len(ids) - 1), ids[1:]].sum())

    def difference(self, prompt, answer, other, after=""):
        """log p(other) − log p(answer)."""
        ids = self.ids(f"{prompt}<mask>{after}" if self.masked else prompt)
        row = self.log_probs(ids)[ids.index(3) if self.masked else -1]
        return float(row[self.own(other)] - row[self.own(answer)])


@pytest.fixture(scope="module")
def plains(tmp_path_factory):
    kinds = {kind for _, kind in CASES}
    return {kind: Plain(tmp_path_factory.mktemp(kind), kind) for kind in kinds}


def odd_texts(seed):
    """Each odd piece opens one text."""
    rng = np.random.default_rng(seed)
    return ["".join([x, *rng.choice(ODD, rng.integers(1, 5))]) for x in ODD]


def saved(tmp_path, format, **columns):
    WRITERS[format](pd.DataFrame(columns), tmp_path / f"given.{format}")
    return tmp_path / f"given.{format}"


@pytest.mark.parametrize(("format", "kind"), CASES)
def test_patch_runs_any_text_as_written(format, kind, plains, tmp_path):
    plain, parts = plains[kind], list(zip(odd_texts(0), odd_texts(1)[::-1], strict=True))
    texts = [f"{a}a {{noun: king|kings}}{b}. {{answer: is|are}} {a}" for a, b in parts]
    file = saved(tmp_path, format, text=texts, number=range(len(texts)))
    rows = samples(file, tmp_path / "out", plain.model, layers=[1], regions="answer")
    rows = rows.set_index("item").loc[texts]
    for side, noun in (("base", "king"), ("donor", "kings")):
        expected = [plain.difference(f"{a}a {noun}{b}.", " is", " are", f" {a}") for a, b in parts]
        assert list(rows[side]) == pytest.approx(expected, abs=1e-4)
    again = samples(tmp_path / "out" / "items.csv", tmp_path / "again", plain.model, layers=[1])
    assert set(again["item"]) == set(texts)


@pytest.mark.parametrize(("format", "kind"), CASES[:-1])
def test_evaluate_scores_any_text_as_written(format, kind, plains, tmp_path):
    plain, good, bad = plains[kind], odd_texts(2), odd_texts(3)[::-1]
    file = saved(tmp_path, format, sentence_good=good, sentence_bad=bad)
    pairs = cp.evaluate(file, tmp_path / "out", model=plain.model).pairs
    again = read_minimal_pairs(tmp_path / "out" / "pairs.csv")
    assert [(pair.good, pair.bad) for pair in again] == list(zip(good, bad, strict=True))
    for side, texts in (("good", good), ("bad", bad)):
        assert list(pairs[f"sentence_{side}"]) == texts
        assert [plain.model.encode(text).ids for text in texts] == list(map(plain.ids, texts))
        assert list(pairs[f"log_p_{side}"]) == pytest.approx(
            list(map(plain.log_p, texts)), abs=1e-3
        )


def test_a_masked_model_does_not_score_a_written_start_or_end_token(plains, tmp_path):
    good = ["The kings are", "<s>The kings are</s>"]
    file = saved(tmp_path, "csv", sentence_good=good, sentence_bad="The kings is")
    scores = cp.evaluate(file, model=plains["masked"].model, score="sentence").pairs["log_p_good"]
    assert scores[0] == pytest.approx(scores[1], abs=1e-5)


@pytest.mark.parametrize("format", WRITERS)
def test_the_study_runs_any_template_as_written(format, plains, tmp_path):
    plain, starts = plains["causal"], odd_texts(4)[::3]
    words = {"subject": ("king", " kings "), "distractor": ("boy", "boys"), "verb": (" is", " are")}
    columns = {
        f"{role}_{number}": form
        for role, forms in words.items()
        for number, form in zip(("singular", "plural"), forms, strict=True)
    }
    templates = [f"{start}a {{subject}} near {{distractor}}\n:{{verb}}" for start in starts]
    file = saved(tmp_path, format, template=templates, construction="c", **columns)
    (tmp_path / "verbs.csv").write_text("singular,plural\nis,are\n")
    design = cp.Design(stimuli=file, verbs=tmp_path / "verbs.csv", radii=1, draws=1)
    probe = cp.Probe(np.eye(bytewise.WIDTH)[:4], 1, tree_distances=True)
    rows = cp.sample(tmp_path / "out", design, model=plain.model, probe=probe).samples()
    errors = rows.query("intervention == 'identity' and not swapped").set_index("text")["prob"]
    prompts = [f"{start}a kings near boy\n:" for start in starts]
    expected = torch.tensor([plain.difference(x, " are", " is") for x in prompts]).sigmoid()
    assert list(errors[prompts]) == pytest.approx(expected.tolist(), abs=1e-4)


@pytest.mark.parametrize(
    ("text", "prompt", "answers", "noted"),
    [
        ("The king {answer: is|are}", "The king", (" is", " are"), False),
        ("The king {answer: is | are}", "The king", (" is", " are"), False),
        ("The king {answer: is| are}", "The king", (" is", " are"), False),
        ("The king{answer: is| are}", "The king", (" is", " are"), False),
        ("The king:{answer: is| are}", "The king:", (" is", " are"), False),
        ("The king{answer: is|are}", "The king", (" is", " are"), True),
        ("The king {answer: it|.}", "The king", (" it", "."), True),
        ("The king{answer:q|z}", "The king", ("q", "z"), False),
        ("The 17{answer: 4|2}", "The 17", ("4", "2"), False),
        ("The king\n{answer: is|are}", "The king\n", ("is", "are"), False),
        ("The king\n\n{answer: is|are}", "The king\n\n", ("is", "are"), False),
        ("The king\n\n {answer: is|are}", "The king\n\n", (" is", " are"), False),
        ("The king{answer: \n|.}", "The king", ("\n", "."), False),
    ],
)
def test_an_answer_has_the_space_that_it_needs(text, prompt, answers, noted, plains, tmp_path):
    plain = plains["causal"]
    effects(pd.DataFrame({"text": [text]}), tmp_path, plain.model, layers=[1])
    run = cp.Run(tmp_path)
    assert run.samples()["base"].item() == pytest.approx(
        plain.difference(prompt, *answers), abs=1e-4
    )
    assert any("a space was added" in note for note in run.manifest["warnings"]) == noted


@pytest.mark.parametrize(
    ("text", "base", "donor"),
    [
        ("A {x: |tall} boy", "A boy", "A tall boy"),
        ("{x: |Well,} boys", "boys", "Well, boys"),
        ("A{x: | tall} boy", "A boy", "A tall boy"),
        ("A\xa0{x:\xa0boy|girl}", "A\xa0boy", "A\xa0girl"),
        ("A boy{x: |s}", "A boy", "A boys"),
        ("if a:\n{x:     |\t}b", "if a:\n    b", "if a:\n\tb"),
        (" {x: a\nb|a  b}  c", " a\nb  c", " a  b  c"),
    ],
)
def test_a_region_keeps_its_whitespace(text, base, donor):
    pair = PromptPair("", text)
    assert [pair.write(donor=x, donor_answer=x).text for x in (False, True)] == [base, donor]


def test_every_layout_of_pairs_keeps_its_text(tmp_path):
    start = " the  e\u0301le\u0300ve\xa0x"
    files = {
        "clams.txt": f"True\t{start} is\nFalse\t{start} are\n",
        "g.tab": "form\tclass\tlen_prefix\tsent\n"
        f"is\tcorrect\t3\t{start} was <eos>\nare\twrong\t3\t{start} was <eos>\n",
        "l.text": f"{start} is <eos>\n",
        "l.gold": "3\tis\tare\t0\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    item = {"a": f"{start}|is", "b": f"{start}|are"}
    save_suite(tmp_path / "s.json", "(2;%a%) < (2;%b%)", item)
    for name in ("clams.txt", "g.tab", "l.text", "s.json"):
        (pair,) = read_minimal_pairs(tmp_path / name)
        assert (pair.good, pair.bad) == (f"{start} is", f"{start} are")


def test_a_perturbation_keeps_the_whitespace_of_the_pair_and_the_prefix(plains, tmp_path):
    record = {"sentence_good": "\n  a b\nis", "sentence_bad": "\n  a b\nare"}
    (tmp_path / "p.jsonl").write_text(json.dumps(record))
    (tmp_path / "prefixes.txt").write_text("So\tit  was.\n")
    options = {"perturb": "truncate,prefix", "prefixes": tmp_path / "prefixes.txt"}
    pairs = cp.evaluate(tmp_path / "p.jsonl", model=plains["causal"].model, **options).pairs
    assert list(pairs["sentence_good"])[1:] == ["\n  b\nis", "\n  So\tit  was. a b\nis"]
