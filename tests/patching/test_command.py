"""`patch` as a user meets it: files, tasks, reports, resuming and refusals."""

import shutil
from collections import Counter
from itertools import islice

import numpy as np
import pandas as pd
import planted
import pytest
from helpers import RELEASED
from patched import effects, samples

import causalprobe as cp
from causalprobe.prompts.pairs import PromptPair
from causalprobe.prompts.tasks import task_pairs
from causalprobe.settings import TASKS

CONTRACT = """dataset layer region component index subspace effect ci_low ci_high band_low band_high
share share_low share_high random_share flipped p_adjusted verdict reason"""
ONE = "The {subject: pilot|pilots} here {answer: is|are} tall."


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return planted.save_model(tmp_path_factory.mktemp("planted"))


@pytest.fixture(scope="module")
def known(folder):
    return cp.load_model(folder, device="cpu")


def test_the_command_says_where_the_information_is(folder, invoke, tmp_path):
    planted.items().to_csv(tmp_path / "nouns.csv", index=False)
    np.save(tmp_path / "<b>.npy", planted.COLOUR)
    flags = ("--subspace", "means", "--subspace", tmp_path / "<b>.npy", "--out", tmp_path / "out")
    said = " ".join(invoke("patch", tmp_path / "nouns.csv", "--model", folder, *flags).split())
    assert said.startswith("The model uses 3 of 6 sites.") and "L1.resid answer" in said
    assert "“means” is used at" in said and "“<b>” carries little or none" in said
    assert "template (20), subject (80). They hold answer fixed" in said
    table = pd.read_csv(tmp_path / "out" / "effects.csv")
    used = table.query("subspace == 'whole' and verdict == 'used'")
    assert [*used["site"] + " " + used["region"]] == [
        "embed subject",
        "L0.resid subject",
        "L1.resid answer",
    ]
    assert list(table)[:19] == CONTRACT.split() and set(table["dataset"]) == {"nouns"}
    assert table.query("layer == 2 and region == 'subject'")["share"].isna().all()
    assert "<b>" not in (tmp_path / "out" / "report.html").read_text()
    assert {path.name for path in (tmp_path / "out").glob("*.png")} == {"map.png", "shares.png"}


def test_datasets_of_one_row_get_effects_but_no_verdict(model, tmp_path):
    other = "The {noun: king|kings} here {answer: has|have} joy."
    table = pd.DataFrame({"dataset": ["a", "b"], "text": [ONE, other]})
    result = cp.patch(table, tmp_path, model=model, component="heads", format="markdown")
    assert list(result.effects["dataset"].unique()) == ["all", "a", "b"]
    assert result.effects["effect"].notna().all() and set(result.effects["verdict"]) == {
        "inconclusive"
    }
    assert (
        "because there is only one item" in " ".join(str(result).split())
        and (tmp_path / "attention.png").exists()
    )


def test_neurons_are_tested_on_other_words_than_screened_them(model, tmp_path):
    nouns = ["pilot", "doctor", "king", "dog", "guard", "author"]
    table = pd.DataFrame({"text": [ONE.replace("pilot", noun) for noun in nouns]})
    result = cp.patch(table, tmp_path, model=model, component="neurons", neurons=3)
    tested, left = (pd.read_csv(tmp_path / name) for name in ("items.csv", "dropped.csv"))
    assert len(result.effects) == 3 and set(left["reason"]) == {"it was used to screen neurons"}
    assert len(tested) == len(left) == 3 and not set(tested["text"]) & set(left["item"])


def test_a_stopped_run_keeps_its_screened_neurons(model, tmp_path, monkeypatch):
    nouns = ["pilot", "doctor", "king", "dog", "guard", "author"]
    table = pd.DataFrame({"text": [ONE.replace("pilot", noun) for noun in nouns]})
    whole = samples(table, tmp_path, model, component="neurons", neurons=3)
    (tmp_path / "samples" / "part-00000.parquet").unlink()
    monkeypatch.setattr("causalprobe.patching.sampling.screen_neurons", None)
    resumed = samples(table, tmp_path, model, component="neurons", neurons=3)
    pd.testing.assert_frame_equal(resumed, whole)
    with pytest.raises(cp.InputError, match="neurons is 3 there and 4 here"):
        samples(table, tmp_path, model, component="neurons", neurons=4)


def test_a_row_and_its_mirror_are_one_cluster(known, tmp_path):
    rows = planted.items()[["text"]]
    mirrors = rows["text"].str.replace(r"(\w+)\|(\w+)", r"\2|\1", regex=True).to_frame()
    options = {"layers": [0], "regions": "subject", "clusters": "subject"}
    once = effects(rows, tmp_path / "once", known, **options)
    twice = effects(pd.concat([rows, mirrors]), tmp_path / "twice", known, **options)
    assert (once["items"].item(), twice["items"].item()) == (80, 160)
    assert twice["ci_low"].item() == pytest.approx(once["ci_low"].item(), abs=0.02)
    assert twice["covers"].item() == "subject (80)"


@pytest.mark.parametrize("task", [task for task in TASKS if task != "ioi"])
def test_a_task_is_balanced_and_varied(task):
    pairs = list(islice(task_pairs(task, 0, causal=True), 120))
    assert len({pair.text for pair in pairs}) == 120
    assert len({pair.columns["template"] for pair in pairs}) >= 20
    assert not any(
        " {verb}" in p.columns["template"].partition("{distractor}")[2][:7] for p in pairs
    )
    assert set(Counter(pair.labels for pair in pairs).values()) <= {60, 120}


def test_a_role_effect_is_the_mismatched_nouns_less_the_matched_nouns(bert, tmp_path):
    row = effects(None, tmp_path, bert, task="role", items=2, layers=[11], regions="answer")
    rows = cp.Run(tmp_path).samples()
    rises = (rows["patched"] - rows["base"]).groupby(rows["control"]).mean()
    assert row["effect"].item() == pytest.approx(rises[False] - rises[True], abs=1e-5)
    pair = next(task_pairs("role", 0, causal=False))
    control = PromptPair("", pair.control).regions
    assert [name for name in control if control[name] != pair.regions[name]] == ["noun"]
    assert (
        control["noun"][0] == pair.columns["noun"] and rises[False] > 1
    )  # singular, as its subject


def test_a_stopped_run_resumes_with_the_subspaces_that_it_learned(known, tmp_path, monkeypatch):
    options = {"subspace": "leace", "layers": [0, 1], "regions": "subject"}
    monkeypatch.setattr(known.engine, "batch_tokens", 400)
    whole = samples(planted.items(), tmp_path, known, **options)
    (tmp_path / "samples" / "part-00001.parquet").unlink()
    monkeypatch.setattr("causalprobe.patching.learning.Learner._fits", None)
    pd.testing.assert_frame_equal(samples(planted.items()[::-1], tmp_path, known, **options), whole)
    with pytest.raises(cp.InputError, match="other settings"):
        samples(planted.items(), tmp_path, known, mode="mean", **options)
    with pytest.raises(cp.InputError, match="a run of patch"):
        cp.compare(tmp_path)


@pytest.mark.slow
def test_a_cluster_gives_the_same_samples(known, client, tmp_path):
    options = {"subspace": "means", "component": "attention", "layers": [2], "items": 20}
    here = samples(planted.items(), tmp_path / "here", known, **options)
    there = samples(planted.items(), tmp_path / "there", known, scheduler=client, **options)
    pd.testing.assert_frame_equal(here, there, atol=1e-5)


def test_a_released_run_resumes_to_the_same_effects(bert, tmp_path):
    stored = RELEASED / "patch-v2"
    out = shutil.copytree(stored, tmp_path / "run", ignore=shutil.ignore_patterns("*.parquet"))
    options = {"task": "subject-number", "items": 8, "layers": [11], "regions": "answer"}
    resumed = effects(None, out, bert, subspace="means", **options)
    expected = pd.read_csv(stored / "effects.csv")
    np.testing.assert_allclose(
        resumed[["effect", "share"]], expected[["effect", "share"]], atol=1e-3
    )
    assert list(cp.Run(out).samples()) == list(cp.Run(stored).samples())


def test_a_report_does_not_outlive_its_margin(model, tmp_path):
    table = pd.DataFrame({"text": [ONE]})
    for format, margin in (("html", 0.05), ("markdown", 0.05), ("markdown", 0.2)):
        effects(table, tmp_path, model, layers=[0], format=format, margin=margin)
        assert (tmp_path / "report.html").exists() == (margin == 0.05)


def test_a_users_files_are_kept(model, tmp_path):
    table = pd.DataFrame({"text": [ONE]})
    table.to_csv(tmp_path / "items.csv", index=False)
    with pytest.raises(cp.InputError, match="own input"):
        effects(tmp_path / "items.csv", tmp_path, model, overwrite=True)
    with pytest.raises(cp.InputError, match="--overwrite"):
        effects(table, tmp_path, model)
    assert [path.name for path in tmp_path.iterdir()] == ["items.csv"]
    assert len(effects(table, tmp_path, model, overwrite=True)) == 10


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("The {subject: a|b here {answer: is|are}", {}, "brace is not matched"),
        ("The {subject: dog|dogs} is", {}, "two different predictions"),
        ("{a: b} {a: c} {answer: is|are}", {}, "two regions are named a"),
        ("The {subject: dog|dogs} {answer: is old|are old}", {}, "not a single token"),
        (ONE, {"task": "role"}, "either a file"),
        (ONE, {"layers": [5]}, "layers 0 to 4"),
        (ONE, {"layers": "2"}, "layers must be Sequence"),
        (ONE, {"regions": "verb"}, "there are: subject, answer, all"),
        (ONE, {"clusters": "nouns"}, "no region or column"),
        (ONE, {"subspace": "mean"}, "neither a file nor"),
        (ONE, {"subspace": "means"}, "cannot be scored on unseen"),
        (ONE, {"subspace": "means", "component": "heads"}, "patched whole"),
        (ONE, {"subspace": "structural"}, "--treebank"),
        (ONE, {"rank": 2}, "goes with --subspace das"),
    ],
)
def test_bad_input_is_refused_with_its_cause(text, options, cause, model, tmp_path):
    with pytest.raises(cp.InputError, match=cause):
        cp.patch(pd.DataFrame({"text": [text]}), tmp_path / "out", model=model, **options)
    assert not (tmp_path / "out").exists()
