import gzip
from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
from helpers import public_data
from inputs import ROOT
from oracle import unmodified
from reading import plain_opening
from scipy.stats import spearmanr

import causalprobe as cp
from causalprobe.subspaces.probes import vectors
from causalprobe.subspaces.probes.catalog import find_probes
from causalprobe.subspaces.probes.cautions import caution
from causalprobe.subspaces.probes.control import control_trees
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


@pytest.mark.parametrize(("widest", "learns"), [(10, True), (np.inf, False)])
def test_a_few_huge_vectors_do_not_swamp_training(widest, learns, monkeypatch):
    """As in ModernBERT, one word in eight lies far out in one direction, here one of the noise's."""
    monkeypatch.setattr("causalprobe.subspaces.probes.training.WIDEST", widest)
    rng = np.random.default_rng(0)
    (words, trees), (held_out, gold) = planted(200, 1), planted(50, 2)
    far = torch.tensor(np.linalg.qr(np.random.default_rng(0).normal(size=(16, 16)))[0][15])
    for x in (*words, *held_out):
        x[rng.integers(8)] += 10_000 * far
    B = fit_matrix("distance", words, trees, rank=8, epochs=60, seed=0)
    uuas = score("distance", [predict("distance", B, x) for x in held_out], gold)["uuas"]
    assert (uuas > 0.9) if learns else (uuas < 0.7)


def test_scores_on_a_sentence_worked_by_hand():
    tree = Tree(tuple("ab,cde"), (1, -1, 1, 4, 1, 4), (False, False, True, False, False, False))
    scores = score("distance", [chain("distance", tree)], [tree])
    assert scores["uuas"] == 3 / 4  # a–b, c–d and d–e, but b–c for b–d; the comma is left out
    rows = zip(chain("distance", tree), tree.distances, strict=True)
    assert scores["spearman"] == pytest.approx(
        np.mean([spearmanr(a, b).statistic for a, b in rows])
    )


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
        tokenized = unmodified(model.name)(input_ids=ids, output_hidden_states=True).hidden_states[
            2
        ][0]
    expected = torch.stack([tokenized[1], tokenized[2:4].mean(0), tokenized[4:6].mean(0)])
    torch.testing.assert_close(vectors.layer(2)[0].float(), expected, atol=4e-3, rtol=0)


@pytest.mark.parametrize(
    "sentence", [[("a", 0), ("b", 3), ("c", 2)], [("a", 0), ("b", 9)], [("a", "_")]]
)
def test_a_broken_tree_is_named_by_line(sentence, tmp_path):
    (tmp_path / "t").write_text(tiny.conllu([[("a", 0)], sentence]))
    with pytest.raises(cp.InputError, match="sentence at line 3"):
        read_treebank(tmp_path / "t")


@pytest.mark.slow
def test_the_shipped_probes_read_ewt(bert, tmp_path):
    probes = find_probes(bert, {7: None}, None)[7]
    assert len({probe.label for probe in probes}) == 8 and probes[0].label == "p-35bd3d85"
    trees = read_treebank(public_data("ud-english-ewt", "en_ewt-ud-dev.conllu.gz"))[::10]
    vectors = word_vectors(bert, trees, [7], tmp_path)
    for probe in probes:
        assert probe.B.shape == (128, 768) and probe.scores["uuas"] >= 0.78 and not caution(probe)
        predicted = [predict("distance", probe.B, x) for x in vectors.layer(7)]
        uuas = score("distance", predicted, vectors.trees)["uuas"]
        assert uuas == pytest.approx(probe.scores["uuas"], abs=0.03)
        # Any 128 of 768 directions hold a sixth of the variance.
        words = torch.cat(vectors.layer(7)).numpy()
        assert (words @ probe.components.T).var(0).sum() > 0.5 * words.var(0).sum()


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


def test_trained_probes_are_cached_and_kept_to_their_model(model, tmp_path, capsys):
    with pytest.raises(cp.InputError, match=r"causalprobe run --model .* --treebank"):
        find_probes(model, {1: None}, None)
    treebank = tiny.save_treebank(tmp_path / "t.conllu")
    trained = find_probes(model, {1: 1, 2: 2}, treebank)
    labels = [probe.label for probe in trained[2]]
    assert len({trained[1][0].label, *labels}) == 3
    assert [probe.label for probe in find_probes(model, {2: None}, None)[2]] == labels
    assert "There are only 2 probes for layer 2" in capsys.readouterr().err
    with pytest.raises(cp.InputError, match="only 2 probes"):
        find_probes(model, {2: 3}, None)
    assert [probe.label for probe in find_probes(model, {2: 3}, treebank)[2][:2]] == labels
    assert capsys.readouterr().err.count("cached as") == 1
    other = cp.load_model(tiny.save_model(tmp_path / "other", seed=1))
    with pytest.raises(cp.InputError, match="was trained for"):
        trained[1][0].checked(other)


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
    printed = invoke("probe", "eval", treebank, "--probe", out, "--out", tmp_path)
    assert all(
        name in printed
        for name in (f"{kind} probe, layer 2", "layer 0", "left-to-right chain", "control probe")
    )
    assert "too few sentences to learn from (10)" in printed and "Selectivity" not in printed
    other = word_salad(tmp_path / "other.conllu", 4, heads=(3, 3, 0, 3, 3))
    assert "flatter" in printed and "flatter" not in str(cp.evaluate_probe(other, probe=out))
    assert (tmp_path / picture).stat().st_size > 10_000


def test_a_hub_models_name_does_not_stand_for_its_weights(bert):
    (probe,) = find_probes(bert, {7: 1}, None)[7]
    assert probe.model == bert.name and bert.revision
    with pytest.raises(cp.InputError, match="--revision"):
        replace(probe, fingerprint="0" * 16).checked(bert)
    assert replace(probe, fingerprint=None).mismatch(bert) is None


def rescaled(factor, read=vectors._token_vectors):
    """Every hidden vector is multiplied by `factor`."""
    return lambda *arguments: ((index, factor * x) for index, x in read(*arguments))


@pytest.mark.parametrize("kind", ["distance", "depth"])
def test_training_does_not_depend_on_the_vectors_size(kind, model, tmp_path, monkeypatch):
    """A million is past float16's largest number, and a millionth under its smallest normal one."""
    treebank = tiny.save_treebank(tmp_path / "t.conllu")
    words = word_vectors(model, read_treebank(treebank), [2], tmp_path).layer(2)[0]
    predicted = []
    for factor in (1, 1e3, 1e-3, 1e6, 1e-6):
        monkeypatch.setattr(vectors, "_token_vectors", rescaled(factor))
        probe = cp.train_probe(treebank, model=model, layer=2, rank=8, kind=kind)
        predicted.append(predict(kind, probe.B, factor * words))
    assert predicted[0].max() > 0.5
    # To a twentieth of an edge: float16 rounds each multiple in its own way.
    np.testing.assert_allclose(predicted[1:], [predicted[0]] * 4, atol=0.05)


def test_vectors_kept_in_the_first_format_are_reused(model, tmp_path):
    trees = read_treebank(tiny.save_treebank(tmp_path / "t.conllu"))
    vectors = word_vectors(model, trees, [2], tmp_path)
    kept = (2 * torch.cat(vectors.layer(2))).half().numpy()  # doubled, to tell them from new ones
    np.save(vectors.files[2].with_suffix(".npy"), kept)
    vectors.files[2].unlink()
    np.testing.assert_array_equal(
        torch.cat(word_vectors(model, trees, [2], tmp_path).layer(2)), kept
    )


def test_control_trees_depend_on_word_types_and_the_seed_alone():
    def edges(words, heads, seed=0):
        (tree,) = control_trees([Tree(tuple(words), heads, (False,) * len(words))], seed)
        assert tree.heads.count(-1) == 1 and np.isfinite(tree.distances).all()
        return {
            word: words[head] if head >= 0 else None
            for word, head in zip(words, tree.heads, strict=True)
        }

    chained, flat = tuple(range(-1, 9)), (-1, *[0] * 9)
    assert edges("abcdefghij", chained) == edges("jcadhbigfe", flat)
    assert edges("abcdefghij", chained) != edges("abcdefghij", chained, seed=1)
    assert edges("a", (-1,)) == {"a": None} and len(edges("aab", (-1, 0, 0))) == 2


def word_salad(path, count, heads):
    """Sentences of five words in random order, all with the same tree."""
    rng, words = np.random.default_rng(0), ["pilot", "king", "doctor", "boy", "girl", "old", "new"]
    path.write_text(
        tiny.conllu(list(zip(rng.permutation(words), heads, strict=False)) for _ in range(count))
    )
    return path


def test_a_probe_that_loses_to_the_chain_is_flagged_when_trained_and_when_used(
    model, tmp_path, capsys
):
    treebank = word_salad(tmp_path / "t.conllu", 20, heads=(0, 1, 2, 3, 4))
    probe = cp.train_probe(treebank, model=model, layer=1, rank=4, epochs=1)
    assert probe.scores["uuas"] < probe.scores["chain_uuas"] == 1 and "chain_uuas=1.000" in repr(
        probe
    )
    assert "loses to a left-to-right chain" in capsys.readouterr().err
    run = cp.sample(tmp_path / "run", cp.Design(items=1, radii=1), model=model, probe=probe)
    assert (
        run.manifest["warnings"] == [caution(probe)] and caution(probe) in capsys.readouterr().err
    )
    assert not caution(replace(probe, scores={"uuas": 0.3, "chain_uuas": 0.2}))
    assert "English web text" in caution(replace(probe, scores={"uuas": 0.17}))


def test_a_control_probe_learns_its_own_trees_and_makes_a_placebo_run(model, invoke, tmp_path):
    treebank, out = word_salad(tmp_path / "t.conllu", 300, heads=(3, 3, 0, 3, 3)), tmp_path / "c"
    flags = ("--model", model.name, "--layer", 0, "--rank", 16, "--epochs", 30, "--out", out)
    assert "placebo" in invoke("probe", "train", treebank, "--control", *flags)
    probe = cp.load_probe(out)
    assert probe.scores["control_task_uuas"] > 0.6 > probe.scores["uuas"]
    run = cp.sample(tmp_path / "run", cp.Design(items=1, radii=1), model=model, probe=out)
    assert run.manifest["placebo"] and "is a placebo" in run.manifest["warnings"][0]
    median = run.samples().query("intervention == 'identity'")["dist_d_s"].median()
    assert run.manifest["radius_scale"] == pytest.approx(median, rel=1e-4)


def test_eval_says_how_far_a_probe_beats_its_control(model, tmp_path, monkeypatch):
    monkeypatch.setattr("causalprobe.subspaces.probes.api.FEW_SENTENCES", 20)
    treebank = tiny.save_treebank(tmp_path / "t.conllu")
    probe = cp.train_probe(treebank, model=model, layer=2, rank=8, epochs=300)
    result = cp.evaluate_probe(treebank, probe=probe, model=model, train=treebank)
    uuas = result.scores.set_index("predictor")["uuas"]
    real, control = (
        uuas["distance probe, layer 2"],
        uuas["control probe, on its own meaningless trees"],
    )
    assert result.selectivity == real - control and real > uuas["control probe"]
    (warning,) = result.warnings
    assert "Its selectivity is" in " ".join(plain_opening(result._blocks()))
    assert "was trained on t.conllu" in warning
