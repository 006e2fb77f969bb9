"""Runs that a release left half done resume under the same command, and its probes are found."""

import json
import shutil

import pandas as pd
import pytest
from helpers import RELEASED

import causalprobe as cp
from causalprobe.study.arms import RIVALS
from causalprobe.study.stored import load_results

STIMULI = RELEASED / "resume-v1" / "stimuli.csv"
COMMANDS = {
    "lexicon": ("--items", 3, "--radii", 2),
    "stimuli": ("--stimuli", STIMULI, "--items", 2, "--seed", 3, "--match", "hidden"),
    "paper": ("--preset", "paper", "--items", 2, "--radii", 2, "--draws", 2),
}


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.slow
def test_a_half_finished_run_resumes_to_the_same_rows(name, invoke, tmp_path):
    whole = RELEASED / "resume-v1" / name
    folder = shutil.copytree(whole, tmp_path / "run", ignore=shutil.ignore_patterns("part-00001*"))
    if name == "lexicon":  # it shares these with run-v1; the others must fit theirs again
        shutil.copy(RELEASED / "run-v1" / "decoders.npy", folder)
    assert not cp.Run(folder).finished
    invoke("sample", "--out", folder, "--device", "cpu", *COMMANDS[name])
    resumed, expected = cp.Run(folder).samples(), cp.Run(whole).samples()
    assert list(resumed) == list(expected) and cp.Run(folder).manifest == cp.Run(whole).manifest
    decoded = list(expected.filter(regex="^n_"))
    for columns, tolerance in ((expected.columns.drop(decoded), 1e-4), (decoded, 1e-2)):
        pd.testing.assert_frame_equal(
            resumed[columns], expected[columns], rtol=1e-3, atol=tolerance
        )


@pytest.mark.parametrize(
    "options", [{"probes": 2}, {"design": cp.Design(templates="varied", items=3, radii=2)}]
)
def test_a_released_run_takes_no_new_templates_or_probes(options, bert, tmp_path):
    folder = shutil.copytree(RELEASED / "resume-v1" / "lexicon", tmp_path / "run")
    with pytest.raises(cp.InputError, match="other settings"):
        cp.sample(folder, **{"design": cp.Design(items=3, radii=2)} | options, model=bert)


@pytest.mark.slow
def test_a_run_in_the_second_format_resumes_to_the_same_rows(bert, tmp_path):
    whole = RELEASED / "resume-v2"
    folder = shutil.copytree(whole, tmp_path / "run", ignore=shutil.ignore_patterns("*.parquet"))
    resumed = cp.sample(folder, cp.Design(items=2, radii=1, draws=1), model=bert).samples()
    expected = cp.Run(whole).samples()
    assert expected["probe"].nunique() == 5
    decoded = list(expected.filter(regex="^n_"))
    for columns, tolerance in ((expected.columns.drop(decoded), 1e-4), (decoded, 1e-2)):
        pd.testing.assert_frame_equal(
            resumed[columns], expected[columns], rtol=1e-3, atol=tolerance
        )


def test_a_run_with_rivals_resumes_to_the_same_rows_and_its_results_open(tmp_path):
    whole = RELEASED / "resume-v3"
    folder = shutil.copytree(whole, tmp_path / "run", ignore=shutil.ignore_patterns("*.parquet"))
    design = cp.Design(stimuli=whole / "stimuli.csv", radii=1, arms="match-subject")
    model, probe = RELEASED / "prompts-v2" / "model", whole / "probe.npy"
    resumed = cp.sample(folder, design, model=model, probe=probe, layer=1, device="cpu").samples()
    assert set(RIVALS) < set(resumed["intervention"])
    pd.testing.assert_frame_equal(resumed, cp.Run(whole).samples(), rtol=1e-3, atol=1e-4)
    assert set(load_results(whole).tables["rivals"]["rival"]) == set(RIVALS)


@pytest.mark.parametrize("treebank", [None, RELEASED / "cache-v1" / "toy.conllu"])
@pytest.mark.slow
def test_a_released_cache_is_found(treebank, bert, tmp_path, capsys):
    cache = shutil.copytree(RELEASED / "cache-v1", tmp_path / "cache")
    (cached,) = cache.glob("*.safetensors")
    design = cp.Design(items=1, radii=1, draws=1)
    cp.sample(tmp_path / "run", design, model=bert, layer=2, treebank=treebank)
    manifest = json.loads((tmp_path / "run" / "manifest.json").read_text())
    assert manifest["probe"]["sha256"] == cp.load_probe(cached).sha256
    assert len(manifest["probes"]) == (8 if treebank else 1)
    assert ("There is only one probe" in capsys.readouterr().err) == (treebank is None)
    assert cached.read_bytes() == (RELEASED / "cache-v1" / cached.name).read_bytes()


@pytest.mark.slow
def test_the_papers_templates_and_one_probe_give_the_released_samples(bert, tmp_path):
    design = cp.Design(templates="paper", items=1)
    ours = cp.sample(tmp_path, design, model=bert, probes=1).samples()
    ours = ours[~ours["intervention"].isin(RIVALS)].reset_index(drop=True)
    released = pd.read_parquet(RELEASED / "samples-v1.parquet")
    released = released.merge(ours[["dataset", "item"]].drop_duplicates())
    assert len(released) == len(ours) > 800
    # The decoders learn from all of a run's items, so a smaller run has others.
    same = released.columns.drop(released.filter(regex="^n_"))
    pd.testing.assert_frame_equal(ours[same], released[same], rtol=1e-3, atol=1e-4)
