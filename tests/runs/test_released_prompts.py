"""Runs of the release that tidied prompts and let folds leak: all open, and the sound ones resume."""

import shutil

import bytewise
import numpy as np
import pandas as pd
import pytest
from helpers import RELEASED
from patched import samples

import causalprobe as cp

STORED = RELEASED / "prompts-v2"
SITE = {"layers": [1], "regions": "subject"}
OPTIONS = {
    "unmatched": SITE | {"subspace": "means"},
    "matched": SITE | {"subspace": "means"},
    "neurons": SITE | {"component": "neurons", "neurons": 2},
}
CAUSES = {
    "line-breaks": "altered the whitespace",
    "glued": "altered the whitespace",
    "start": "second start",
    "unmatched": "folds leak",
    "neurons": "folds leak",
    "study-line-breaks": "altered the whitespace",
}


@pytest.fixture(scope="module")
def stored_model():
    return cp.load_model(STORED / "model", device="cpu")


def resumed(name, out, model, file=None):
    file = file or STORED / f"{name}.csv"
    if not name.startswith("study"):
        return samples(file, out, model, **OPTIONS.get(name, SITE))
    probe = cp.Probe(np.eye(bytewise.WIDTH)[:4], 1, tree_distances=True)
    design = cp.Design(stimuli=file, radii=1, draws=1)
    return cp.sample(out, design, model=model, probe=probe).samples()


def unfinished(name, tmp_path):
    return shutil.copytree(
        STORED / name, tmp_path / name, ignore=shutil.ignore_patterns("*.parquet")
    )


@pytest.mark.parametrize("name", CAUSES)
def test_a_wrong_run_opens_but_is_not_resumed(name, stored_model, tmp_path):
    assert cp.Run(STORED / name).finished and len(cp.Run(STORED / name).samples())
    with pytest.raises(cp.InputError, match=f"earlier release, which .*{CAUSES[name]}"):
        resumed(name, unfinished(name, tmp_path), stored_model)
    assert not cp.Run(tmp_path / name).finished


@pytest.mark.parametrize(("name", "column"), [("matched", "patched"), ("study-sound", "prob")])
def test_a_run_whose_tokens_and_folds_were_right_resumes(name, column, stored_model, tmp_path):
    """Some of its texts have odd whitespace, but after all that the model reads."""
    rows = resumed(name, unfinished(name, tmp_path), stored_model)
    clean = rows["intervention"] == "identity" if "intervention" in rows else slice(None)
    expected = cp.Run(STORED / name).samples()
    assert list(rows[column][clean]) == pytest.approx(list(expected[column][clean]), abs=1e-4)


def test_a_resumed_run_keeps_the_subspaces_that_it_learned(stored_model, tmp_path, monkeypatch):
    monkeypatch.setattr("causalprobe.patching.learning.Learner._fits", None)
    assert len(resumed("matched", unfinished("matched", tmp_path), stored_model))


def test_the_release_is_not_blamed_for_other_items(stored_model, tmp_path):
    resumed("line-breaks", tmp_path / "new", stored_model)
    with pytest.raises(cp.InputError, match="other settings"):
        resumed("start", tmp_path / "new", stored_model)
    other = pd.DataFrame({"text": ["The {subject: boy|boys} here {answer: is|are}"]})
    with pytest.raises(cp.InputError, match="other settings"):
        samples(other, unfinished("start", tmp_path), stored_model, **SITE)
