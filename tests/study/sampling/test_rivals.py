"""The rivals' moves, rebuilt from the sentences' text and run through a plain hook."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import planted_subspace
import pytest
import tiny
import torch
from oracle import hooked_logits, unmodified
from sklearn.decomposition import PCA

import causalprobe as cp
from causalprobe.study.arms import BORROWING_RIVALS, RIVALS
from causalprobe.study.sampling import lenders

HEADER = (
    "construction,template,subject_singular,subject_plural,distractor_singular,distractor_plural,"
    "verb_singular,verb_plural\n"
)
NOUNS = ["pilot", "doctor", "king", "lawyer", "teacher", "farmer", "author", "guard"]
PAIRS = [(0, 1), (2, 3), (4, 5), (6, 7), (1, 2), (5, 6)]
COMPONENTS = np.linalg.qr(np.random.default_rng(1).normal(size=(tiny.WIDTH, 8))).Q.T
PROBE = replace(tiny.random_probe(), components=COMPONENTS)


def design(folder, pairs=PAIRS, endings=("tall", "old", "young"), arms="match-subject"):
    rows = (
        f"x,The {{subject}} near the {{distractor}} {{verb}} {endings[n % len(endings)]}.,"
        f"{NOUNS[s]},{NOUNS[s]}s,{NOUNS[d]},{NOUNS[d]}s,is,are\n"
        for n, (s, d) in enumerate(pairs)
    )
    (folder / "s.csv").write_text(HEADER + "".join(rows))
    (folder / "v.csv").write_text("singular,plural\nis,are\n")
    return cp.Design(stimuli=folder / "s.csv", verbs=folder / "v.csv", radii=1, arms=arms)


def rivals_in(run):
    return set(run.samples()["intervention"]) & set(RIVALS)


def of_length(direction, length):
    return direction / np.linalg.norm(direction) * length


class ByHand:
    """Every sentence is [CLS] The subject near the distractor [MASK] ending . [SEP]."""

    def __init__(self, model, samples):
        self.theirs, self.encode = unmodified(model.name).double(), model.tokenizer.encode
        self.items = samples.drop_duplicates("item").set_index("item")
        self.B = PROBE.B.astype(float)

    @torch.no_grad()
    def states(self, text):
        ids = torch.tensor([self.encode(text)])
        return self.theirs(input_ids=ids, output_hidden_states=True).hidden_states[1][0].numpy()

    def others(self, item):
        items, lemmas = self.items, [item.subject, item.distractor]
        apart = ~items[["subject", "distractor"]].isin(lemmas).any(axis=1)
        if items["template"].nunique() > 1:
            apart &= items["template"] != item.template
        return items[apart]

    def shifts(self, item, components):
        """Each arm's possible shifts: one, or for match-other one for each item that may lend."""
        B, lift, others = self.B, np.linalg.pinv(self.B), self.others(item)
        s, d = self.states(item.text)[[2, 5]]
        step = B @ (s - d)
        delta, hidden = np.linalg.norm(step), np.linalg.norm(lift @ step)
        nouns = {
            dataset: np.array([self.states(text)[[2, 5]] for text in own["text"]])
            for dataset, own in others.groupby("dataset")
        }
        role = of_length(B @ sum((x[:, 0] - x[:, 1]).mean(0) for x in nouns.values()), 1)
        (opposite,) = set(nouns) - {item.dataset}
        return {
            "away-subject": [lift @ -step],
            "match-other": [lift @ of_length(B @ (x - d), delta) for x in nouns[opposite][:, 1]],
            "match-role": [lift @ role * delta],
            "match-residual": [lift @ of_length(step - role * (role @ step), delta)],
            "match-pca": [of_length(components.T @ components @ (s - d), hidden)],
            "match-complement": [of_length(s - d - lift @ step, hidden)],
        }

    def log_odds(self, item, shift):
        """Of the wrong verb, as the paper runs the arm and then swapped."""
        plural = item.dataset.endswith("plural")
        words = item.text.split()
        words[4] = item.distractor + "s" * plural
        d, twin = self.states(item.text)[5], self.states(" ".join(words))[5]
        swap = twin - d - np.linalg.pinv(self.B) @ self.B @ (twin - d)
        vectors = torch.tensor(np.array([d + shift, d + shift + swap]))
        logits = hooked_logits(self.theirs, self.encode(item.text), 1, 6, {5: vectors}).numpy()
        singular, plural_form = logits[:, self.encode("is are")[1:3]].T
        return singular - plural_form if plural else plural_form - singular


@pytest.mark.parametrize("holds_components", [True, False])
def test_each_rival_is_its_move_under_a_plain_hook(model, tmp_path, holds_components):
    """The bare matrix runs in one template, where other items need only differ in their nouns."""
    probe = PROBE if holds_components else tiny.random_probe()
    items = design(tmp_path) if holds_components else design(tmp_path, endings=["tall"])
    run = cp.sample(tmp_path / "run", items, model=model, probe=probe)
    samples = run.samples().query("not control and draw == 0")
    hand, components = ByHand(model, samples), COMPONENTS
    assert len(hand.items) == 12
    assert ("own clean tokens" in " ".join(run.manifest["warnings"])) != holds_components
    if not holds_components:
        words = [hand.states(text)[[1, 2, 3, 4, 5, 7, 8]] for text in hand.items["text"]]
        components = PCA(8, svd_solver="full").fit(np.concatenate(words)).components_
    for item in hand.items.itertuples():
        rows = samples[samples["item"] == item.Index].set_index("intervention")
        for arm, shifts in hand.shifts(item, components).items():
            ours = np.log(rows.loc[arm, "prob"] / (1 - rows.loc[arm, "prob"])).to_numpy()
            assert min(np.abs(hand.log_odds(item, x) - ours).max() for x in shifts) < 1e-4, arm
            length = "delta_hidden" if arm in ("match-pca", "match-complement") else "delta"
            np.testing.assert_allclose(rows.loc[arm, length], rows.loc["match-subject", length])
    assert not run.samples().query("intervention in @RIVALS")["control"].any()


def test_the_two_numbers_count_equally_however_many_items_each_has():
    items = [
        SimpleNamespace(sentence=(), plural=s == "d", subject=s, distractor=d, template="t")
        for s, d in zip("abcd", "efgh", strict=True)
    ]
    own = lenders.Lenders(items, 0)
    nouns = np.array([[[1.0], [0]], [[2], [0]], [[3], [0]], [[17], [7]]])
    item = pd.Series({"subject": "y", "distractor": "z", "plural": False, "dataset": "x"}, name="n")
    assert own.lend([item], nouns).tolist() == [[[7], [(2 + 10) / 2]]]


def test_a_resumed_run_makes_its_moves_from_what_it_stored(model, tmp_path, monkeypatch):
    def sample():
        return cp.sample(tmp_path / "run", design(tmp_path), model=model, probe=tiny.random_probe())

    run = sample()
    whole = run.samples()
    run.shard(0).unlink()
    with monkeypatch.context() as patched:
        patched.delattr(lenders.Lenders, "take")
        pd.testing.assert_frame_equal(sample().samples(), whole, check_exact=True)
    run.shard(0).unlink()
    stored = run.path / "rivals.npz"
    stored.write_bytes(stored.read_bytes()[:-100])
    pd.testing.assert_frame_equal(sample().samples(), whole, atol=1e-5)
    with pytest.raises(cp.InputError, match=r"other settings \(components\)"):
        cp.sample(run, design(tmp_path), model=model, probe=PROBE)


def test_a_large_run_borrows_from_some_of_its_items(model, tmp_path, monkeypatch):
    monkeypatch.setattr(lenders, "MOST_LENDERS", 20)
    design = cp.Design(items=6, radii=1, arms="match-subject")
    run = cp.sample(tmp_path, design, model=model, probe=PROBE)
    assert rivals_in(run) == set(RIVALS) and run.manifest["items"] == 36
    assert np.load(tmp_path / "rivals.npz")["nouns"].shape == (20, 2, tiny.WIDTH)


@pytest.mark.parametrize(
    ("pairs", "endings", "borrows"),
    [
        ([(0, 1), (2, 3)], ["tall"], True),
        ([(0, 1), (1, 2)], ["tall"], False),
        ([(0, 1), (2, 3), (2, 3)], ["tall", "tall", "old"], False),
    ],
)
def test_without_other_items_those_arms_are_left_out_with_a_note(
    model, tmp_path, pairs, endings, borrows
):
    run = cp.sample(tmp_path / "run", design(tmp_path, pairs, endings), model=model, probe=PROBE)
    assert set(RIVALS) - rivals_in(run) == (set() if borrows else set(BORROWING_RIVALS))
    assert ("Left out match-other" in " ".join(cp.compare(run).notes)) != borrows


def test_rivals_come_with_match_subject_and_can_be_chosen(model, tmp_path):
    def sample(arms, probe=PROBE):
        items = design(tmp_path, PAIRS[:2], arms=arms)
        return cp.sample(tmp_path / f"{arms}{len(probe.B)}", items, model=model, probe=probe)

    assert rivals_in(sample("match-subject,match-pca")) == {"match-pca"}
    assert not rivals_in(sample("verb-spherical"))
    line = sample("match-subject", tiny.random_probe(rank=1))
    assert set(RIVALS) - rivals_in(line) == {"match-residual"}
    with pytest.raises(cp.InputError, match="must name both"):
        sample("match-pca")


@pytest.mark.slow
def test_a_planted_subspace_is_special_and_one_that_holds_much_variance_is_not(tmp_path):
    found = {name: answers for name, *answers in planted_subspace.trial(tmp_path, seed=0)}
    assert found["planted"] == ["yes", "yes"]
    assert found["much variance"] == ["no", "yes"]  # a random subspace alone is too weak a rival
    assert found["random"][0] != "yes"
