"""The rule for writing, and the check of types, in the commands that run a model."""

import json
from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch

import causalprobe as cp

SMALL = cp.Design(items=2, radii=1, draws=1)
MINE = "a,b\nmy,own\n"


def mine(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(MINE)
    return path


@pytest.fixture
def treebank(tmp_path):
    return tiny.save_treebank(tmp_path / "t.conllu")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *(("sample", name) for name in ("dropped.csv", "decoders.npy", "manifest.json")),
        *(("run", name) for name in ("dropped.csv", "answers.csv", "posterior.nc", "report.html")),
        *(("sweep", name) for name in ("sweep.csv", "sweep.png", "report.html")),
        *(("probe eval", name) for name in ("probe-scores.csv", "trees.png")),
    ],
)
def test_a_users_file_is_named_before_the_model_loads(command, name, treebank, invoke, tmp_path):
    file = mine(tmp_path / "out" / name)
    words = [*command.split(), *[treebank] * command.startswith("probe")]
    message = invoke(*words, "--model", tmp_path / "absent", "--out", file.parent, fails=True)
    assert f"{file} is not causalprobe's" in message and "--overwrite" in message
    assert list(file.parent.iterdir()) == [file] and file.read_text() == MINE


def test_overwrite_starts_a_run_over_a_users_files(tiny_folder, probe_file, invoke, tmp_path):
    files = [mine(tmp_path / name) for name in ("dropped.csv", "decoders.npy", "manifest.json")]
    flags = ("--probe", probe_file, "--items", 1, "--radii", 1, "--out", tmp_path, "--overwrite")
    invoke("sample", *flags, "--model", tmp_path / "absent", fails=True)
    assert all(file.read_text() == MINE for file in files)
    invoke("sample", *flags, "--model", tiny_folder)
    assert cp.Run(tmp_path).finished and all(file.read_bytes() != MINE.encode() for file in files)


def test_overwrite_replaces_no_samples_and_no_input(model, probe_file, invoke, tmp_path):
    options = {"model": model, "probe": probe_file, "overwrite": True}
    run = cp.sample(tmp_path / "run", SMALL, **options)
    with pytest.raises(cp.InputError, match="other settings"):
        cp.sample(run, replace(SMALL, seed=1), **options)
    (run.path / "manifest.json").write_text("{")
    with pytest.raises(cp.InputError, match=r"manifest\.json is damaged"):
        cp.sample(run, SMALL, **options)
    (run.path / "manifest.json").unlink()
    with pytest.raises(cp.InputError, match="samples or results from elsewhere"):
        cp.sample(run, SMALL, **options)

    np.save(tmp_path / "decoders.npy", tiny.random_probe().B)
    flags = ("--out", tmp_path, "--overwrite", "--model", model.name)
    for command, *given in [
        ("sample", "--probe", tmp_path / "decoders.npy", "--layer", 1),
        ("run", "--stimuli", mine(tmp_path / "words.csv")),
    ]:
        assert "own input" in invoke(command, *flags, *given, fails=True)


@pytest.mark.slow
def test_a_start_that_was_cut_short_leaves_nothing_in_the_way(
    model, probe_file, tmp_path, monkeypatch
):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    for step in ("study.sampling.runner._kept_decoders", "runs.resume.RunWriter.start"):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(f"causalprobe.{step}", interrupt)
            cp.sample(tmp_path, SMALL, model=model, probe=probe_file)
    whole = cp.sample(tmp_path, SMALL, model=model, probe=probe_file).samples()
    (tmp_path / "decoders.npy").write_bytes(b"\x93NUMPY")
    (tmp_path / "samples" / "part-00000.parquet").unlink()
    assert cp.sample(tmp_path, SMALL, model=model, probe=probe_file).samples().equals(whole)


@pytest.mark.slow
def test_run_checks_its_clusters_first_and_hands_them_on(
    tiny_folder, probe_file, invoke, tmp_path, monkeypatch
):
    flags = ("--model", tiny_folder, "--probe", probe_file, "--items", 2, "--out", tmp_path / "run")
    assert "'subjet'" in invoke("run", *flags, "--clusters", "subjet", fails=True)
    assert not (tmp_path / "run").exists()

    def compare_alone(samples, *, overwrite, **_):  # the fit is slow, and tested elsewhere
        return cp.compare(samples, tmp_path / "run", overwrite=overwrite)

    monkeypatch.setattr("causalprobe.study.api.sampling.analyze", compare_alone)
    answers = mine(tmp_path / "run" / "answers.csv")
    invoke("run", *flags, "--clusters", "subject", "--clusters", "verb", "--overwrite")
    record = json.loads((tmp_path / "run" / "analysis.json").read_text())
    assert list(record["samples"]["factors"]) == ["subject", "verb"] and answers.read_text() != MINE


@pytest.mark.slow
def test_a_sweep_checks_every_layers_folder_first(model, tmp_path):
    file = mine(tmp_path / "layer-2" / "dropped.csv")
    options = {"model": model, "probe": [tiny.random_probe(layer=n) for n in (1, 2)]}
    with pytest.raises(cp.InputError, match=r"layer-2.dropped\.csv is not"):
        cp.sweep(tmp_path, SMALL, **options)
    assert file.read_text() == MINE and not (tmp_path / "layer-1").exists()
    cp.sweep(tmp_path, SMALL, overwrite=True, **options)
    again = cp.sweep(tmp_path, SMALL, layers=np.array([1, 2]), clusters="subject", **options)
    assert "generalise over subject (6)." in again.report.read_text()


def test_a_sweep_checks_its_arms_before_it_trains(model, treebank, tmp_path):
    with pytest.raises(cp.InputError, match="no arm 'cone'"):
        cp.sweep(tmp_path / "out", replace(SMALL, arms="cone"), model=model, treebank=treebank)
    assert not list(tmp_path.rglob("*.safetensors"))


def test_training_replaces_a_probe_and_nothing_else(tiny_folder, treebank, invoke, tmp_path):
    file = mine(tmp_path / "out" / "p.safetensors")
    train = ("probe", "train", treebank, "--model", tiny_folder, "--epochs", 1, "--rank", 4)
    assert "own input" in invoke(*train, "--out", treebank, "--overwrite", fails=True)
    assert "is not causalprobe's" in invoke(*train, "--out", file, fails=True)
    invoke(*train, "--out", file, "--layer", 1, "--overwrite")
    invoke(*train, "--out", file, "--layer", 2)
    assert cp.load_probe(file).layer == 2 and list(file.parent.iterdir()) == [file]


def test_scores_leave_no_picture_of_an_earlier_probe(model, treebank, tmp_path, monkeypatch):
    monkeypatch.setattr("causalprobe.subspaces.probes.api.default_epochs", lambda _: 1)
    for kind, picture in (("distance", "trees.png"), ("depth", "depths.png")):
        probe = replace(tiny.random_probe(), kind=kind)
        cp.evaluate_probe(treebank, tmp_path, probe=probe, model=model)
        assert [path.name for path in tmp_path.glob("*.png")] == [picture]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cp.Design(items="60"), "items must be int"),
        (lambda: cp.Design(radii=2.5), "radii must be int"),
        (lambda: cp.sample("out", {"items": 1}), "design must be Design"),
        (lambda: cp.sample("out", interventions=["halfway"]), "interventions must be Sequence"),
        (lambda: cp.sample("out", scheduler=8786), "scheduler must be an address"),
        (lambda: cp.run("out", margins=(0.8, 1.25)), "margins must be Margins"),
        (lambda: cp.sweep("out", layers="2,4"), "layers must be Sequence"),
        (lambda: cp.load_model(None), "name must be str"),
        (lambda: cp.train_probe("t.conllu", layer="7"), "layer must be int"),
        (lambda: cp.evaluate_probe("t.conllu", probe=np.eye(2)), "probe must be"),
        (lambda: cp.load_probe(7), "path must be"),
        (lambda: cp.Probe(np.eye(2), "7"), "layer must be int"),
        (lambda: cp.Probe([[1], [1, 2]], 7), "a matrix of numbers"),
        (lambda: cp.Intervention("arm", "move"), "move must be Callable"),
    ],
)
def test_a_wrong_type_is_named(call, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(cp.InputError, match=message):
        call()


def test_what_serves_as_the_type_passes(model, tmp_path):
    design = cp.Design(items=np.int64(1), radii=1.0, draws=np.int32(1))
    probe = cp.Probe(torch.tensor(tiny.random_probe().B), np.int64(1))
    assert cp.sample(tmp_path, design, model=model, probe=probe, interventions=None).finished


def test_arrays_serve_as_sizes_and_radii(model, tmp_path):
    simulated = cp.simulate(tmp_path / "a", layout=cp.Layout(datasets=2, items=np.array([2, 3])))
    assert list(simulated.samples().groupby("dataset")["item"].nunique()) == [2, 3]
    arms = [cp.Intervention("near", lambda p: p.s + p.root_r * p.S, np.array([1, 3]))]
    run = cp.sample(
        tmp_path / "b", SMALL, model=model, probe=tiny.random_probe(), interventions=arms
    )
    assert set(run.samples().query("intervention == 'near'")["radius"]) == {2}
