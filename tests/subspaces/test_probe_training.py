"""What training adds to a probe beside its matrix: principal components, and dropout."""

from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
from helpers import RELEASED

import causalprobe as cp
from causalprobe.patching.design import open_spaces
from causalprobe.study.report.methods import _sampling
from causalprobe.subspaces.files import read_subspace, save_tensors
from causalprobe.subspaces.probes.training import fit_matrix
from causalprobe.subspaces.probes.treebank import Tree, read_treebank
from causalprobe.subspaces.probes.vectors import word_vectors


@pytest.fixture
def treebank(tmp_path):
    return tiny.save_treebank(tmp_path / "t.conllu")


def test_a_probes_file_holds_the_components_of_its_training_vectors_alone(
    model, treebank, tmp_path, monkeypatch
):
    monkeypatch.setattr("causalprobe.subspaces.probes.training.SIZE_SENTENCES", 7)
    cp.train_probe(treebank, model=model, layer=2, rank=5, epochs=1, out=tmp_path / "p")
    trees = read_treebank(treebank)
    del trees[9::10]
    x = torch.cat(word_vectors(model, trees, [2], tmp_path).layer(2)).double().numpy()
    expected = np.linalg.svd(x - x.mean(0), full_matrices=False).Vh[:5]
    components = cp.load_probe(tmp_path / "p").components
    np.testing.assert_allclose(abs(components @ expected.T), np.eye(5), atol=1e-4)


@pytest.mark.parametrize("write", [None, np.ones((2, 6)) + np.eye(2, 6)], ids=["plain", "oblique"])
def test_components_are_saved_and_leave_a_probes_identity_alone(write, tmp_path):
    bare = cp.Probe(np.eye(2, 6), 1, write=write)
    replace(bare, components=np.eye(6)[::-1]).save(tmp_path / "p")
    opened = cp.load_probe(tmp_path / "p")
    np.testing.assert_array_equal(opened.components, np.eye(6)[[5, 4]])
    assert opened.sha256 == bare.sha256 and bare.components is None
    _, (given,) = open_spaces([tmp_path / "p"])
    assert given.sha256 == bare.sha256


@pytest.mark.parametrize("rows", [np.eye(1, 6), np.eye(2, 5), 2 * np.eye(2, 6), np.ones(6)])
def test_components_are_orthonormal_and_as_many_as_the_rank(rows):
    with pytest.raises(cp.InputError, match="2 orthonormal rows of 6"):
        cp.Probe(np.eye(2, 6), 1, components=rows)


def test_a_probes_file_opens_as_a_subspace_without_its_components(tmp_path):
    """As `steer --vector` opens it."""
    cp.Probe(np.arange(6), 1, kind="depth", components=np.eye(6)).save(tmp_path / "p")
    given = read_subspace(tmp_path / "p")
    assert given.read.tolist() == [[0, 1, 2, 3, 4, 5]] and given.layer == 1


@pytest.mark.parametrize(
    ("name", "version", "read"),
    [("B", 3, cp.load_probe), ("B", 3, read_subspace), ("read", 2, cp.load_probe)],
)
def test_a_file_of_a_later_version_is_refused(name, version, read, tmp_path):
    save_tensors(tmp_path / "p", {name: torch.eye(2, 6)}, {"format_version": str(version)})
    with pytest.raises(cp.InputError, match="newer causalprobe"):
        read(tmp_path / "p")


def test_probes_of_both_versions_open_whole():
    assert cp.load_probe(RELEASED / "probe-v1.safetensors").components is None
    probe = cp.load_probe(RELEASED / "probe-v2.safetensors")
    assert (probe.layer, probe.dropout, probe.training["treebank"]) == (2, 0.25, "toy.conllu")
    assert probe.components.shape == probe.B.shape == (4, 64) and "uuas" in probe.scores


@pytest.mark.parametrize("dropout", [0, 0.5])
def test_dropout_makes_a_probe_read_every_copy_of_a_redundant_code(dropout):
    """A word's depth is the square of a number that its vector holds 16 times over.

    Without dropout only the sum of the weights matters, so they stay as uneven as they began.
    """
    tree = Tree(("w",) * 5, (-1, 0, 1, 2, 3), (False,) * 5)
    words = torch.arange(5.0).sqrt()[:, None].repeat(1, 16)
    (weights,) = fit_matrix(
        "depth", [words] * 20, [tree] * 20, rank=1, epochs=600, seed=0, dropout=dropout
    )
    unevenness = weights.std() / abs(weights.mean())
    assert unevenness < 0.25 if dropout else unevenness > 0.75
    # Dropout's noise leaves the depths somewhat short. Were the kept copies not doubled, it would be 3.
    assert 0.5 < weights.sum() ** 2 < 1.1


def test_dropout_is_seeded_and_recorded_in_the_file_and_the_run(model, treebank, invoke, tmp_path):
    flags = ("--model", model.name, "--layer", 1, "--rank", 4, "--epochs", 3, "--dropout", 0.3)
    assert "dropout=0.3" in invoke("probe", "train", treebank, *flags, "--out", tmp_path / "p")
    again, plain = (
        cp.train_probe(treebank, model=model, layer=1, rank=4, epochs=3, dropout=rate)
        for rate in (0.3, 0)
    )
    assert cp.load_probe(tmp_path / "p").label == again.label != plain.label
    assert "dropout" not in plain.training
    design = cp.Design(items=1, radii=1, draws=1, arms="match-subject")
    run = cp.sample(tmp_path / "run", design, model=model, probe=tmp_path / "p")
    assert run.manifest["probe"]["training"]["dropout"] == 0.3
    assert "dropout of 0.3" in _sampling(run.manifest)
    with pytest.raises(cp.InputError, match="rate of dropout"):
        cp.sample(tmp_path / "mixed", design, model=model, probe=[again, plain])


@pytest.mark.parametrize("rate", [-0.1, 1, float("nan")])
def test_a_rate_of_dropout_is_a_share(rate, treebank):
    with pytest.raises(cp.InputError, match="rate of dropout"):
        cp.train_probe(treebank, model="never-loaded", dropout=rate)
