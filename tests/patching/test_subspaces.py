"""Subspaces in a model where the truth is known, and the methods that learn them."""

import numpy as np
import pandas as pd
import planted
import pytest
import safetensors.numpy
import torch
from patched import effects
from sklearn.linear_model import LogisticRegression

import causalprobe as cp
from causalprobe.subspaces.files import read_subspace
from causalprobe.subspaces.folds import cross_folds, halves
from causalprobe.subspaces.learning import difference_of_means, leace

SITE = {"layers": [1], "regions": "subject"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return cp.load_model(planted.save_model(tmp_path_factory.mktemp("planted")), device="cpu")


def by_subspace(*arguments, **options):
    return effects(*arguments, **SITE | options).set_index("subspace")


def test_each_method_finds_the_planted_direction_and_saves_it(model, tmp_path):
    methods = ["means", "leace", "das"]
    rows = by_subspace(planted.items(), tmp_path, model, subspace=methods).loc[methods]
    assert (rows["verdict"] == "used").all() and (rows["random_share"].abs() < 0.1).all()
    assert rows["share"].between(0.8, 1.3).all() and rows["reason"].str.endswith("answer").all()
    files = [
        tmp_path / "subspaces" / f"{name}-items-layer1-subject.safetensors" for name in methods
    ]
    for file in files:
        assert abs(read_subspace(file).write[:, 0] @ planted.NUMBER) > 0.85
    again = effects(planted.items(), tmp_path / "again", model, subspace=files[1], **SITE)
    assert again["verdict"].eq("used").all()
    assert "not held out" in cp.Run(tmp_path / "again").manifest["warnings"][0]


def test_a_direction_that_is_decodable_but_unused_is_unused(model, tmp_path):
    spaces = ["means", "leace", planted.COLOUR, planted.NUMBER]
    rows = by_subspace(planted.items("colour"), tmp_path, model, subspace=spaces)
    assert list(rows["verdict"]) == ["used", "unused", "unused", "unused", "used"]
    assert (cp.Run(tmp_path).samples()["separation"].dropna() > 0).all()  # on held-out items


def test_shuffled_labels_teach_nothing(model, tmp_path):
    table = planted.items("shuffled", np.random.default_rng(0))
    row = by_subspace(table, tmp_path, model, subspace="means").loc["means"]
    assert row["verdict"] == "inconclusive" and "does not clearly tell" in row["reason"]


def test_the_map_shows_the_one_head_that_copies(model, tmp_path):
    rows = effects(planted.items(), tmp_path, model, component="heads")
    used = rows[rows["verdict"] != "unused"]
    assert used[["layer", "region", "index", "verdict"]].to_numpy().tolist() == [
        [2, "answer", 0, "used"]
    ]
    assert used["effect"].item() == pytest.approx(used["total"].item(), abs=1e-4)
    assert used["flipped"].item() == 1


def test_both_directions_need_labels(model, tmp_path):
    texts = ["{subject: n0|n0s} t0 {answer: is|are}", "{subject: n0s|n0} t1 {answer: are|is}"]
    with pytest.raises(cp.InputError, match="would cancel"):
        effects(pd.DataFrame({"text": texts}), tmp_path, model, subspace="means")


def test_two_spellings_of_a_label_are_one_class(model, tmp_path):
    table = planted.items()
    table["label"] = table["label"].map("{:.1f}".format)
    assert by_subspace(table, tmp_path, model, subspace="means").loc["means", "rank"] == 1


def test_no_fold_learns_from_a_word_or_template_that_it_scores():
    keys = [
        {("word", a), ("word", b), ("template", t)}
        for a, b, t in np.random.default_rng(0).integers(40, size=(150, 3))
    ]
    folds = cross_folds(keys, keys, np.ones(len(keys), bool))
    assert sorted(np.concatenate([fold.scored for fold in folds])) == list(range(len(keys)))
    for fold in (*folds, halves(keys, keys)):
        scored, taught = (set().union(*(keys[i] for i in x)) for x in (fold.scored, fold.training))
        assert len(fold.training) > 10 and not scored & taught


def test_leace_leaves_nothing_to_decode_and_changes_less_than_the_means_do():
    rng = np.random.default_rng(0)
    classes = np.arange(900) % 3
    x = torch.tensor((rng.normal(size=(900, 8)) + 2 * np.eye(8)[classes]) @ rng.normal(size=(8, 8)))
    oblique, plain = (method(x, torch.tensor(classes)) for method in (leace, difference_of_means))

    def accuracy(vectors):
        return LogisticRegression(max_iter=1000).fit(vectors, classes).score(vectors, classes)

    def change(space):
        return space.lift(space.project(x - x.mean(0))).square().sum()

    assert oblique.rank == 2 and accuracy(x) > 0.8 and accuracy(oblique.complement(x)) < 0.37
    assert change(oblique) < 0.9 * change(plain)
    np.testing.assert_allclose(oblique.read @ oblique.write, np.eye(2), atol=1e-9)


MATRIX = np.random.default_rng(0).normal(size=(2, 6)).astype(np.float32)
SAVERS = {
    "rows.npy": lambda path: np.save(path, MATRIX),
    "columns.npy": lambda path: np.save(path, MATRIX.T),
    "any.safetensors": lambda path: safetensors.numpy.save_file({"w": MATRIX}, path),
    "tensor.pt": lambda path: torch.save(torch.nn.Parameter(torch.tensor(MATRIX)), path),
    "linear.pt": lambda path: torch.save(
        {"weight": torch.tensor(MATRIX), "bias": torch.ones(2)}, path
    ),
}


@pytest.mark.parametrize("name", SAVERS)
def test_each_kind_of_file_gives_the_same_projection(name, tmp_path):
    SAVERS[name](tmp_path / name)
    space = read_subspace(tmp_path / name).subspace(6)
    np.testing.assert_allclose(space.write @ space.read, np.linalg.pinv(MATRIX) @ MATRIX, atol=1e-6)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (torch.nn.Linear(6, 1), "weights-only"),
        ({"a": torch.ones(6), "b": torch.ones(6)}, "holds 2 arrays"),
        (torch.zeros(6), "all zeros"),
        (torch.ones(2, 3, 6), "not a vector or matrix"),
        (torch.ones(5), "width 6"),
        (torch.eye(6), "full rank"),
        ({"read": torch.eye(6)[0], "write": torch.eye(6)[1]}, "no projection"),
    ],
)
def test_a_file_that_is_no_subspace_is_refused(content, cause, tmp_path):
    torch.save(content, tmp_path / "x.pt")
    with pytest.raises(cp.InputError, match=cause):
        read_subspace(tmp_path / "x.pt").subspace(6)
