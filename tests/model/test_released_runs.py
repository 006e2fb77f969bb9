"""Runs that a release left half done resume under the same command, and its probes are found."""

import json
import shutil

import pandas as pd
import pytest
from helpers import RELEASED

import causalprobe as cp

STIMULI = RELEASED / "resume-v1" / "stimuli.csv"
COMMANDS = {
    "lexicon": ("--items", 3, "--radii", 2),
    "stimuli": ("--stimuli", STIMULI, "--items", 2, "--seed", 3, "--match", "hidden"),
    "paper": ("--preset", "paper", "--items", 2, "--radii", 2, "--draws", 2),
}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_half_finished_run_resumes_to_the_same_rows(name, invoke, tmp_path):
    whole = RELEASED / "resume-v1" / name
    folder = shutil.copytree(whole, tmp_path / "run", ignore=shutil.ignore_patterns("part-00001*"))
    if name == "lexicon":  # it shares these with run-v1; the others must fit theirs again
        shutil.copy(RELEASED / "run-v1" / "decoders.npy", folder)
    assert not cp.Run(folder).finished
    invoke("sample", "--out", folder, "--device", "cpu", *COMMANDS[name])
    resumed, expected = cp.Run(folder).samples(), cp.Run(whole).samples()
    decoded = list(expected.filter(regex="^n_"))
    for columns, tolerance in ((expected.columns.drop(decoded), 1e-4), (decoded, 1e-2)):
        pd.testing.assert_frame_equal(
            resumed[columns], expected[columns], rtol=1e-3, atol=tolerance
        )


@pytest.mark.parametrize("treebank", [None, RELEASED / "cache-v1" / "toy.conllu"])
def test_a_released_cache_is_found(treebank, bert, tmp_path):
    cache = shutil.copytree(RELEASED / "cache-v1", tmp_path / "cache")
    (cached,) = cache.glob("*.safetensors")
    design = cp.Design(items=1, radii=1, draws=1)
    cp.sample(tmp_path / "run", design, model=bert, layer=2, treebank=treebank)
    manifest = json.loads((tmp_path / "run" / "manifest.json").read_text())
    assert manifest["probe"]["sha256"] == cp.load_probe(cached).sha256
    assert cached.read_bytes() == (RELEASED / "cache-v1" / cached.name).read_bytes()
