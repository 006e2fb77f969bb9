import gzip

import numpy as np
import pytest
import tiny
import torch
from helpers import public_data
from inputs import ROOT
from oracle import unmodified
from scipy.stats import spearmanr

import causalprobe as cp
from causalprobe.subspaces.probes.catalog import SHIPPED, find_probes
from causalprobe.subspaces.probes.scores import chain, predict, score
from causalprobe.subspaces.probes.training import fit_matrix
from causalprobe.subspaces.probes.treebank import Tree, read_treebank
from causalprobe.subspaces.probes.vectors import word_vectors


def planted(count, seed):
    """Random trees, and vectors in which one rotated subspace holds them exactly."""
    rng, trees, words = np.random.default_rng(seed), [], []
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(16, 16)))[0]
    for _ in range(count):
        heads = (-1, *(int(rng.integers(i)) for i in range(1, 8)))
        x = np.hstack([np.zeros((8, 8)), rng.normal(size=(8, 8))])
        for word in range(1, 8):
            x[word, :8] = x[heads[word], :8] + np.eye(8)[word]
        trees.append(Tree(("w",) * 8, heads, (False,) * 8))
        words.append(torch.tensor(4 * x @ rotation))
    return words, trees


@pytest.mark.parametrize(("kind", "measure"), [("distance", "uuas"), ("depth", "root_accuracy")])
def test_training_finds_a_planted_subspace_and_nothing_in_noise(kind, measure):
    (words, trees), (held_out, gold) = planted(200, 1), planted(50, 2)
    B = fit_matrix(kind, words, trees, rank=8, epochs=60, seed=0)
    assert score(kind, [predict(kind, B, x) for x in held_out], gold)[measure] > 0.95
    assert (
        score(kind, [predict(kind, B, torch.randn_like(x)) for x in held_out], gold)[measure] < 0.45
    )


def test_scores_on_a_sentence_worked_by_hand():
    tree = Tree(tuple("ab,cde"), (1, -1, 1, 4, 1, 4), (False, False, True, False, False, False))
    found = score("distance", [chain("distance", tree)], [tree])
    assert found["uuas"] == 3 / 4  # a–b, c–d and d–e, but b–c for b–d; the comma is left out
    rows = zip(chain("distance", tree), tree.distances, strict=True)
    assert found["spearman"] == pytest.approx(np.mean([spearmanr(a, b).statistic for a, b in rows]))


def test_awkward_conllu(model, tmp_path):
    text = tiny.conllu(
        [[("The", 2), ("swims", 0), ("old  dog", 2)], [("a", 0)] + [("a", 1)] * 45, [("a", 0)]]
    )
    text = (
        "# text = x\n1-2\tTheswims"
        + "\t_" * 8
        + "\n"
        + text.replace("\n3\t", "\n2.1\tgone" + "\t_" * 8 + "\n3\t", 1)
    )
    (tmp_path / "t.gz").write_bytes(gzip.compress(text.replace("\n", "\r\n").encode("utf-8-sig")))
    vectors = word_vectors(model, read_treebank(tmp_path / "t.gz"), [2], tmp_path)
    assert [tree.words for tree in vectors.trees] == [
        ("The", "swims", "old dog"),
        ("a",),
    ] and vectors.skipped == 1
    with torch.no_grad():
        ids = torch.tensor([model.tokenizer.encode("The swims old dog")])
        pieces = unmodified(model.name)(input_ids=ids, output_hidden_states=True).hidden_states[2][
            0
        ]
    expected = torch.stack([pieces[1], pieces[2:4].mean(0), pieces[4:6].mean(0)])
    torch.testing.assert_close(vectors.layer(2)[0].float(), expected, atol=4e-3, rtol=0)


@pytest.mark.parametrize(
    "sentence", [[("a", 0), ("b", 3), ("c", 2)], [("a", 0), ("b", 9)], [("a", "_")]]
)
def test_a_broken_tree_is_named_by_line(sentence, tmp_path):
    (tmp_path / "t").write_text(tiny.conllu([[("a", 0)], sentence]))
    with pytest.raises(cp.InputError, match="sentence at line 3"):
        read_treebank(tmp_path / "t")


def test_the_shipped_probe_reads_ewt(bert, tmp_path):
    probe = cp.load_probe(SHIPPED).checked(bert)
    assert (probe.layer, probe.B.shape) == (7, (128, 768)) and probe.scores["uuas"] >= 0.78
    trees = read_treebank(public_data("ud-english-ewt", "en_ewt-ud-dev.conllu.gz"))[::10]
    vectors = word_vectors(bert, trees, [7], tmp_path)
    found = score(
        "distance", [predict("distance", probe.B, x) for x in vectors.layer(7)], vectors.trees
    )
    assert found["uuas"] == pytest.approx(probe.scores["uuas"], abs=0.03)


@pytest.mark.parametrize("zipped", [False, True], ids=["torch 1.0", "torch 1.6"])
def test_the_three_formats_give_one_probe(zipped, model, probe_file, tmp_path):
    ours = cp.load_probe(probe_file)
    np.save(tmp_path / "B.npy", ours.B.T.astype(float))
    module = torch.nn.Module()
    module.other = torch.nn.Parameter(torch.ones(3, dtype=torch.float64))
    module.proj = torch.nn.Parameter(torch.tensor(np.vstack([ours.B] * 2))[len(ours.B) :].T)
    torch.save(
        module.state_dict(), tmp_path / "predictor.params", _use_new_zipfile_serialization=zipped
    )
    matrix = cp.load_probe(tmp_path / "B.npy", layer=1).checked(model)
    hewitt = cp.load_probe(tmp_path / "predictor.params", hewitt_layer=0)
    assert {(p.sha256, p.layer) for p in (ours, matrix, hewitt)} == {(ours.sha256, 1)}
    assert hewitt.tree_distances and not matrix.tree_distances
    with pytest.raises(cp.InputError, match="--hewitt-layer"):
        cp.load_probe(tmp_path / "predictor.params")


@pytest.mark.parametrize("zipped", [False, True])
def test_only_weights_are_unpickled(zipped, tmp_path):
    state = {"proj": torch.ones(4, 2), "extra": Tree((), (), ())}
    torch.save(state, tmp_path / "predictor.params", _use_new_zipfile_serialization=zipped)
    with pytest.raises(cp.InputError, match="weights-only"):
        cp.load_probe(tmp_path / "predictor.params", layer=1)


def test_a_released_probe_opens_whole():
    probe = cp.load_probe(ROOT / "tests" / "released" / "probe-v1.safetensors")
    assert (probe.layer, probe.kind, probe.B.shape, probe.tree_distances) == (
        2,
        "distance",
        (4, 64),
        True,
    )
    assert probe.training["treebank"] == "toy.conllu" and set(probe.scores) == {"uuas", "spearman"}


def test_a_trained_probe_is_cached_and_kept_to_its_model(model, tmp_path):
    with pytest.raises(cp.InputError, match=r"causalprobe run --model .* --treebank"):
        find_probes(model, [1], None)
    trained = find_probes(model, [1, 2], tiny.save_treebank(tmp_path / "t.conllu"))
    assert find_probes(model, [2], None)[2].sha256 == trained[2].sha256 != trained[1].sha256
    other = cp.load_model(tiny.save_model(tmp_path / "other", seed=1))
    with pytest.raises(cp.InputError, match="was trained for"):
        trained[1].checked(other)


@pytest.mark.parametrize(("kind", "picture"), [("distance", "trees.png"), ("depth", "depths.png")])
def test_train_and_eval_commands(tiny_folder, invoke, tmp_path, kind, picture):
    treebank, out = tiny.save_treebank(tmp_path / "t.conllu"), tmp_path / "probe.safetensors"
    invoke(
        "probe",
        "train",
        treebank,
        "--model",
        tiny_folder,
        "--layer",
        2,
        "--rank",
        8,
        "--kind",
        kind,
        "--out",
        out,
    )
    assert "already exists" in invoke("probe", "train", treebank, "--out", out, fails=True)
    printed = invoke("probe", "eval", treebank, "--probe", out, "--out", tmp_path)
    assert all(
        name in printed for name in (f"{kind} probe, layer 2", "layer 0", "left-to-right chain")
    )
    assert (tmp_path / picture).stat().st_size > 10_000
