"""The commands that run a model, end to end."""

import json
from dataclasses import replace

import pandas as pd
import pytest
import tiny
import torch
from helpers import public_data
from oracle import unmodified
from scipy.stats import binomtest

import causalprobe as cp


@pytest.mark.slow
def test_run_trains_a_probe_and_leaves_every_file(tiny_folder, invoke, tmp_path):
    treebank = tiny.save_treebank(tmp_path / "t.conllu")
    flags = (
        "--model",
        tiny_folder,
        "--treebank",
        treebank,
        "--items",
        6,
        "--radii",
        1,
        "--match",
        "hidden",
    )
    printed = invoke("run", "--out", tmp_path / "run", *flags)
    assert "Nothing here speaks for another layer" in printed and "report.html" in printed
    names = {path.name for path in (tmp_path / "run").iterdir()}
    assert names >= {
        "comparisons.csv",
        "hypotheses.csv",
        "assumptions.csv",
        "parameters.csv",
        "posterior.nc",
    }
    page = (tmp_path / "run" / "report.html").read_text()
    assert all(f"Figure {n}" in page for n in (1, 2, 3)) and "measured in hidden space" in page
    manifest = json.loads((tmp_path / "run" / "manifest.json").read_text())
    assert (
        manifest["settings"]["layer"] == 2
        and manifest["probe"]["training"]["treebank"] == "t.conllu"
    )
    assert len(manifest["probes"]) == 8 and manifest["settings"]["templates"] == "varied"


@pytest.mark.slow
def test_sweep(tiny_folder, invoke, tmp_path):
    treebank = tiny.save_treebank(tmp_path / "t.conllu")
    invoke(
        "sweep",
        "--out",
        tmp_path,
        "--model",
        tiny_folder,
        "--treebank",
        treebank,
        "--layers",
        "1,3",
        "--probes",
        2,
        "--items",
        4,
        "--radii",
        1,
    )
    table = pd.read_csv(tmp_path / "sweep.csv").query("quantity == 'alpha'").set_index("layer")
    samples = cp.Run(tmp_path / "layer-3").samples()
    M = samples.groupby(["intervention", "swapped"])["prob"].mean()
    assert list(table.index) == [1, 3] and (tmp_path / "sweep.png").exists()
    assert samples["probe"].nunique() == 2
    assert table.loc[3, "estimate"] == pytest.approx(
        M["identity", False] - M["swap-subspace", True]
    )


def test_a_sweep_repeats_its_probes_warnings(model, tmp_path):
    weak = replace(tiny.random_probe(), scores={"uuas": 0.2, "chain_uuas": 0.4})
    result = cp.sweep(tmp_path, cp.Design(items=2, radii=1, draws=1), model=model, probe=[weak])
    for text in (str(result), result.report.read_text()):
        assert f"Layer 1: The probe {weak.label} loses to a left-to-right chain" in text


def test_evaluate_agrees_with_the_model_and_counts_what_it_cannot_score(model, tmp_path):
    nouns = ["pilot", "king", "doctor", "actor", "boy", "girl"]
    rows = [(f"the {noun} is old", f"the {noun} are old") for noun in nouns]
    rows += [
        ("the pilot swims", "the pilot swim"),
        ("the dog is old", "a dog are old"),
        ("the dog is old", "the dog is new"),
    ]
    pd.DataFrame(rows, columns=["sentence_good", "sentence_bad"]).to_json(
        tmp_path / "p.jsonl", orient="records", lines=True
    )
    found = cp.evaluate(tmp_path / "p.jsonl", tmp_path, model=model, as_is=False)
    with torch.no_grad():
        ids = torch.tensor(
            model.tokenizer([f"The {noun} [MASK] old." for noun in nouns])["input_ids"]
        )
        logits = unmodified(model.name)(input_ids=ids).logits[
            :, 3, model.tokenizer.convert_tokens_to_ids(["is", "are"])
        ]
    assert list(found.pairs["sd"][:6]) == (logits[:, 1] > logits[:, 0]).tolist()
    errors = found.errors.query("condition == 'all'").set_index("metric")
    assert errors["scored"].to_dict() == {"prob": 6, "sd": 7, "pmv": 6, "evv": 6}
    wilson = binomtest(int(found.pairs["sd"].sum()), 7).proportion_ci(method="wilson")
    assert tuple(errors.loc["sd", ["ci_low", "ci_high"]]) == pytest.approx(tuple(wilson))
    assert all(
        reason in str(found) for reason in ("not a single token", "exactly one word", "only sd")
    )


@pytest.mark.slow
def test_evaluate_on_our_stimuli_matches_a_runs_identity(model, invoke, tmp_path):
    flags = ("--model", model.name, "--items", 3, "--out", tmp_path, "--device", "cpu")
    invoke("evaluate", *flags)
    varied = pd.read_csv(tmp_path / "pairs.csv")["sentence_good"]
    invoke("evaluate", *flags, "--templates", "paper")
    pairs = pd.read_csv(tmp_path / "pairs.csv").set_index("sentence_good")
    samples = cp.sample(
        tmp_path / "run",
        cp.Design(templates="paper", items=3, radii=1),
        model=model,
        probe=tiny.random_probe(),
    ).samples()
    identity = samples.query("intervention == 'identity' and not swapped").set_index("item")["prob"]
    assert pairs["condition"].nunique() == 12 and not varied.isin(pairs.index).any()
    assert list(pairs.loc[identity.index, "prob"]) == pytest.approx(list(identity), abs=1e-5)


def test_bert_passes_a_syntaxgym_suite(bert):
    errors = cp.evaluate(
        public_data("syntaxgym", "number_prep.json"), model=bert, as_is=False
    ).errors.query("metric == 'sd'")
    assert list(errors["condition"]) == [
        "all",
        "number_prep: match_plural",
        "number_prep: match_sing",
    ]
    assert errors["scored"].iloc[0] > 25 and errors["error"].iloc[0] < 0.2


@pytest.mark.parametrize(
    "command", ["run", "sample", "sweep", "evaluate", "probe train", "probe eval"]
)
def test_a_revision_reaches_the_loader(command, tiny_folder, invoke, tmp_path):
    words = command.split()
    if command.startswith("probe"):
        words.append(tiny.save_treebank(tmp_path / "t.conllu"))
    flags = ("--model", tiny_folder, "--revision", "v1", "--out", tmp_path / "out")
    assert "has revisions" in invoke(*words, *flags, fails=True)
