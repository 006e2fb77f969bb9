"""What training adds to a probe beside its matrix: principal components, and dropout."""

from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch

import causalprobe as cp
from causalprobe.patching.design import open_spaces
from causalprobe.subspaces.probes.treebank import read_treebank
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
