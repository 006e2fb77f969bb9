"""What was released keeps working. Add to tests/released; never rewrite it."""

import json
import shutil

import pandas as pd
import pytest
import surface
import xarray as xr
from helpers import RELEASED

import causalprobe as cp

SURFACE = json.loads((RELEASED / "surface-v1.json").read_text())


def keeps(released, current):
    """Every released argument is as it was, and every new one is optional."""
    assert {name: current.get(name) for name in released} == released
    assert "required" not in [current[name]["default"] for name in current.keys() - released]


@pytest.mark.parametrize("name", SURFACE["names"])
def test_a_public_name_keeps_its_arguments_and_members(name):
    assert name in cp.__all__
    if not surface.importable(name):
        pytest.skip("it needs torch")
    released, current = SURFACE["names"][name], surface.describe(name)
    keeps(released["arguments"], current["arguments"])
    for member, arguments in released["members"].items():
        keeps(arguments, current["members"][member])


@pytest.mark.parametrize("command", SURFACE["commands"])
def test_a_command_keeps_its_flags(command):
    keeps(SURFACE["commands"][command], surface.commands()[command])


@pytest.fixture(scope="module")
def analysed_again(tmp_path_factory):
    return cp.analyze(RELEASED / "run-v1", tmp_path_factory.mktemp("again")).report.parent


def both(name, analysed_again):
    stored = pd.read_csv(RELEASED / "run-v1" / f"{name}.csv")
    return stored, pd.read_csv(analysed_again / f"{name}.csv")[stored.columns]


@pytest.mark.parametrize(
    "name", ["comparisons", "hypotheses", "answers", "curves", "words", "assumptions", "statements"]
)
def test_every_column_of_a_test_is_as_released(name, analysed_again):
    pd.testing.assert_frame_equal(*both(name, analysed_again), rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "drawn"),
    [
        ("parameters", ["mean", "ci_low", "ci_high", "sd", "prior_sd", "r_hat", "ess_bulk"]),
        ("predictive", ["predicted", "ci_low", "ci_high"]),
        ("sensitivity", ["mean", "ci_low", "ci_high"]),
    ],
)
def test_every_column_of_the_fit_is_as_released(name, drawn, analysed_again):
    """The stored fit kept ten draws a chain, so what rests on draws need only be near."""
    stored, again = both(name, analysed_again)
    judged = stored.columns.intersection(["identified", "reason", "outside"])
    exact = stored.columns.difference([*drawn, *judged, "converged"])
    pd.testing.assert_frame_equal(stored[exact], again[exact], rtol=1e-6, atol=1e-12)
    width = stored["ci_high"] - stored["ci_low"]
    assert ((stored[drawn[0]] - again[drawn[0]]).abs() <= 0.4 * width + 1e-9).all()
    assert (again["ci_high"] - again["ci_low"]).median() == pytest.approx(width.median(), rel=0.5)
    assert (stored[judged].fillna("") == again[judged].fillna("")).to_numpy().mean() >= 0.85


def test_a_released_simulation_resumes_to_the_same_rows(tmp_path, invoke):
    whole = RELEASED / "resume-v1" / "simulated"
    folder = shutil.copytree(whole, tmp_path / "run", ignore=shutil.ignore_patterns("*.parquet"))
    invoke("simulate", "--out", folder, "--datasets", 2, "--items", 3, "--radii", 1, "--draws", 1)
    pd.testing.assert_frame_equal(cp.Run(folder).samples(), cp.Run(whole).samples())


@pytest.mark.parametrize("folder", sorted(RELEASED.glob("run-v*")), ids=lambda path: path.name)
def test_a_stored_run_opens_whole(folder, tmp_path):
    run = cp.Run(folder)
    assert run.finished and len(run.samples()) == run.manifest["rows"]
    assert "bert-base-cased" in cp.report(folder, tmp_path).read_text()
    with xr.open_datatree(folder / "posterior.nc", engine="h5netcdf") as posterior:
        alpha = posterior["posterior"]["alpha"].sel(dataset="all").mean().item()
    assert alpha == pytest.approx(pd.read_csv(folder / "parameters.csv")["mean"][0])


def test_a_newer_format_is_refused(tmp_path):
    folder = shutil.copytree(RELEASED / "run-v1", tmp_path / "run")
    (folder / "manifest.json").write_text(json.dumps({"format_version": 999}))
    with pytest.raises(cp.InputError, match="newer causalprobe"):
        cp.compare(folder)
