"""The study and its probes on causal models."""

import re

import numpy as np
import pandas as pd
import pytest
import tiny
import torch
from helpers import LOCAL_CLUSTER
from oracle import hooked_next_logits, unmodified_decoder

import causalprobe as cp
from causalprobe.subspaces.probes.treebank import read_treebank
from causalprobe.subspaces.probes.vectors import word_vectors

HEADER = (
    "construction,template,subject_singular,subject_plural,distractor_singular,distractor_plural,"
    "verb_singular,verb_plural\n"
)
SMALL = cp.Design(items=2, radii=1, draws=1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny.save_model(tmp_path_factory.mktemp("gpt2"), "gpt2")


def stimuli(folder, *templates, names=None):
    rows = zip(names or "x" * len(templates), templates, strict=True)
    words = "pilot,pilots,child,children,is,are"
    (folder / "s.csv").write_text(HEADER + "".join(f"{a},{b},{words}\n" for a, b in rows))
    (folder / "v.csv").write_text("singular,plural\nis,are\n")
    return cp.Design(stimuli=folder / "s.csv", verbs=folder / "v.csv", radii=1, draws=1)


@pytest.fixture(scope="module")
def address():
    from distributed import LocalCluster

    with LocalCluster(n_workers=1, processes=False, protocol="tcp", **LOCAL_CLUSTER) as cluster:
        yield cluster.scheduler_address


@pytest.mark.parametrize(
    ("family", "start", "remote"),
    [("gpt2", False, False), ("opt", True, False), *((x, True, True) for x in tiny.LEFT_TO_RIGHT)],
)
def test_the_rows_are_those_of_a_plain_hook(family, start, remote, address, tmp_path):
    """From the text alone, with none of the library's bookkeeping."""
    folder, probe = tiny.save_model(tmp_path / "model", family), tiny.random_probe()
    design = stimuli(tmp_path, "The {subject} near the {distractor} here {verb} old.")
    options = {"start_token": start, "scheduler": address if remote else None}
    run = cp.sample(tmp_path / "run", design, model=folder, probe=probe, **options)
    table = run.samples().query("dataset == 'x-singular' and not control")
    theirs, tokenizer = unmodified_decoder(folder), cp.load_model(folder).tokenizer

    def encode(text):
        return [0] * start + tokenizer.encode(text, add_special_tokens=False)

    @torch.no_grad()
    def words(text):
        states = theirs(torch.tensor([encode(text)]), output_hidden_states=True).hidden_states
        return states[probe.layer][0, -6:, None]

    def error(text, word, vector):
        ids = encode(text)
        logits = hooked_next_logits(theirs, ids, probe.layer, len(ids), {start + word: vector})
        return logits[0, encode(" are is")[-2:]].softmax(0)[0].item()

    text, twin_text = (f"The pilot near the {noun} here" for noun in ("children", "child"))
    _, s, _, _, d, v = words(text)
    twin, B = words(twin_text)[4], torch.tensor(probe.B)
    inside = torch.linalg.pinv(B) @ B
    expected = {
        ("identity", False): error(text, 4, d),
        ("identity", True): error(text, 4, twin + (d - twin) @ inside),
        ("match-subject", False): error(text, 4, d + (s - d) @ inside),
        ("swap-subject", False): error(text, 1, words(text.replace("pilot", "pilots"))[1]),
    }
    prob = table.set_index(["intervention", "swapped"])["prob"].to_dict()
    assert {key: prob[key] for key in expected} == pytest.approx(expected, abs=1e-5)
    assert np.diff(sorted(expected.values())).min() > 1e-4
    np.testing.assert_allclose(table["prob_twin"], error(twin_text, 4, twin), atol=1e-5)
    np.testing.assert_allclose(table["dist_d_v"], ((d - v) @ B.T).square().sum(), rtol=1e-4)
    assert set(table["text"]) == {text} and run.manifest["model"]["left_to_right"]
    added = start and tokenizer.encode(text)[0] != 0
    assert run.manifest["model"]["start_token"] == ("<s>" if added else None)


def test_templates_that_it_cannot_be_asked_about_are_dropped_with_the_reason(folder, tmp_path):
    design = stimuli(
        tmp_path,
        "The {subject} near the {distractor} here {verb} old.",
        "The {subject} near the {distractor} here {verb} young.",
        "The {subject} behind the {distractor} here {verb} tall.",
        "The {subject} near the {distractor} {verb} old.",
        "The {subject} here {verb} near the {distractor}.",
        "{subject} near the {distractor} here {verb} old.",
    )
    options = {"model": folder, "probe": tiny.random_probe()}
    table = cp.sample(tmp_path / "run", design, start_token=False, **options).samples()
    assert set(table["template"]) == {"The {subject} … {distractor} here {verb}"}
    assert table["item"].nunique() == 4
    assert pd.read_csv(tmp_path / "run" / "dropped.csv")["reason"].value_counts().to_dict() == {
        "it repeats an earlier item as far as the verb": 2,
        "no word stands between the distractor and the verb": 2,
        "the distractor comes after the verb, where this model cannot see it": 2,
        "the subject is the first token, with no start token before it": 2,
    }
    with pytest.raises(cp.InputError, match="start_token is False there and True here"):
        cp.sample(tmp_path / "run", design, **options)
    with pytest.raises(cp.InputError, match="paper's templates no word stands"):
        cp.sample(tmp_path / "paper", cp.Design(preset="paper"), model=folder)


def test_constructions_that_differ_only_in_case_are_named(folder, tmp_path, capsys):
    stimulus = "The {subject} near the {distractor} here {verb} old."
    design = stimuli(tmp_path, stimulus, stimulus, names=["near", "Near"])
    cp.sample(tmp_path / "run", design, model=folder, probe=tiny.random_probe())
    assert "'Near' and 'near' differ only in case" in capsys.readouterr().err


def test_no_word_of_a_treebank_stands_first(folder, tmp_path):
    (tmp_path / "t.conllu").write_text(tiny.conllu([[("The", 2), ("dog", 3), ("smiles", 0)]]))
    trees = read_treebank(tmp_path / "t.conllu")
    bare = cp.load_model(folder, device="cpu", start_token=False)
    (words,) = word_vectors(bare, trees, [2], tmp_path).layer(2)
    ids = torch.tensor([[0, *bare.encode(" ".join(trees[0].words)).ids]])
    states = unmodified_decoder(folder)(ids, output_hidden_states=True).hidden_states[2][0]
    torch.testing.assert_close(words, states[1:].detach(), atol=1e-2, rtol=1e-3)


@pytest.mark.slow
def test_the_commands_run_from_a_treebank(folder, invoke, tmp_path):
    treebank, model = tiny.save_treebank(tmp_path / "t.conllu"), ("--model", folder)
    file = tmp_path / "p.safetensors"
    options = ("--layer", 2, "--rank", 8, "--epochs", 2, "--precision", "bfloat16")
    invoke("probe", "train", treebank, *model, *options, "--out", file)
    assert cp.load_probe(file).training["precision"] == "bfloat16"
    assert "chain" in invoke("probe", "eval", treebank, "--probe", file, "--out", tmp_path / "e")
    options = ("--items", 2, "--radii", 1, "--probes", 1, "--no-start-token")
    invoke("sweep", *model, *options, "--treebank", treebank, "--out", tmp_path / "sweep")
    runs = sorted((tmp_path / "sweep").glob("layer-*"))
    assert [run.name for run in runs] == [f"layer-{layer}" for layer in range(tiny.LAYERS)]
    assert cp.Run(runs[0]).manifest["identity"]["start_token"] is False
    assert all(
        re.search(r"distractor} .+ {verb}$", x) for x in cp.Run(runs[0]).samples()["template"]
    )


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.slow
def test_a_cluster_gives_the_same_table(precision, folder, address, tmp_path):
    options = {"model": folder, "probe": tiny.random_probe(), "precision": precision}
    here = cp.sample(tmp_path / "here", SMALL, start_token=False, **options)
    assert (here.manifest["model"]["precision_error"] > 0) == (precision != "float32")
    there = cp.sample(tmp_path / "there", SMALL, scheduler=address, start_token=False, **options)
    pd.testing.assert_frame_equal(there.samples(), here.samples(), atol=1e-5)
