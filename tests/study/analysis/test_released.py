"""What was released keeps working. Add to tests/released; never rewrite it."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import RELEASED

import causalprobe as cp

LEMMAS_ONLY = cp.Samples(RELEASED / "run-v1", clusters="subject,distractor")
# The degrees of freedom are now Satterthwaite's, the guard against skew takes in the factors, and a
# direction needs both scales. What does not rest on those is as released.
CORRECTED = (
    "^(ci_|p_value|p_adj|p_equiv|ratio|logit_ratio)|^(df|detectable|a7_overturn)$"
    "|^(verdict|reason|question|answer|sentence)$"
)


@pytest.fixture(scope="module")
def analysed_again(tmp_path_factory):
    folder = tmp_path_factory.mktemp("again")
    cp.compare(LEMMAS_ONLY, folder)
    cp.check(LEMMAS_ONLY, folder)
    return folder


def both(name, analysed_again):
    stored = pd.read_csv(RELEASED / "run-v1" / f"{name}.csv")
    return stored, pd.read_csv(analysed_again / f"{name}.csv")[stored.columns]


@pytest.mark.parametrize("name", ["comparisons", "hypotheses", "answers", "curves", "words"])
def test_every_column_is_kept_and_every_estimate_is_as_released(name, analysed_again):
    stored, again = both(name, analysed_again)
    if name == "answers":
        again = again[again["part"] != "q1-specific"].reset_index(drop=True)
    same = [column for column in stored if name == "words" or not re.search(CORRECTED, column)]
    pd.testing.assert_frame_equal(stored[same], again[same], rtol=1e-6, atol=1e-12)


def test_the_checks_that_were_right_are_as_released(analysed_again):
    """A3, A5 and A6′ now test what the paper says, and A6 has gained two checks."""
    stored, again = both("assumptions", analysed_again)
    stored = stored[~stored["assumption"].isin(["A3", "A5", "A6'"])]
    paired = stored.merge(again, "left", ["dataset", "assumption", "check"], suffixes=("", "_now"))
    for column in ("estimate", "bound_low", "bound_high"):
        np.testing.assert_allclose(paired[column], paired[f"{column}_now"], rtol=1e-6)
    stored, again = both("statements", analysed_again)
    assert stored[stored["assumption"] != "A3"]["statement"].isin(again["statement"]).all()


@pytest.mark.heavy
def test_the_fit_keeps_its_columns_and_its_plain_estimates(tmp_path):
    cp.fit(LEMMAS_ONLY, tmp_path, draws=50)
    for name in ("predictive", "sensitivity"):
        assert len(both(name, tmp_path)[1])
    stored, again = both("parameters", tmp_path)
    keys = ["dataset", "parameter", "intervention", "radius"]
    paired = stored.merge(again, "left", keys, suffixes=("", "_now")).dropna(subset="plain")
    assert len(paired) > 10
    np.testing.assert_allclose(paired["plain"], paired["plain_now"], rtol=1e-6)


def test_a_released_simulation_resumes_to_the_same_rows(tmp_path, invoke):
    whole = RELEASED / "resume-v1" / "simulated"
    folder = shutil.copytree(whole, tmp_path / "run", ignore=shutil.ignore_patterns("*.parquet"))
    invoke("simulate", "--out", folder, "--datasets", 2, "--items", 3, "--radii", 1, "--draws", 1)
    pd.testing.assert_frame_equal(cp.Run(folder).samples(), cp.Run(whole).samples())


@pytest.mark.parametrize("folder", sorted(RELEASED.glob("run-v*")), ids=lambda path: path.name)
@pytest.mark.heavy
def test_a_stored_run_opens_whole(folder, tmp_path):
    run = cp.Run(folder)
    assert run.finished and len(run.samples()) == run.manifest["rows"]
    assert "bert-base-cased" in cp.report(folder, tmp_path).read_text()
    with xr.open_datatree(folder / "posterior.nc", engine="h5netcdf") as posterior:
        alpha = posterior["posterior"]["alpha"].sel(dataset="all").mean().item()
    assert alpha == pytest.approx(pd.read_csv(folder / "parameters.csv")["mean"][0])


@pytest.mark.heavy
def test_a_fit_in_the_fourth_format_opens_whole(tmp_path):
    folder = RELEASED / "results-v4"
    assert "Δ(96)" in cp.report(folder, tmp_path).read_text()
    table = pd.read_csv(folder / "parameters.csv").query("parameter == 'Delta_paper'")
    with xr.open_datatree(folder / "posterior.nc", engine="h5netcdf") as posterior:
        means = posterior["posterior"]["Delta_paper"].mean(("chain", "draw")).T.to_numpy()
        flags = posterior["constant_data"]["Delta_paper_identified"].T.to_numpy()
    np.testing.assert_allclose(means.ravel(), table["mean"])
    assert flags.ravel().tolist() == table["identified"].tolist()


def test_a_newer_format_is_refused(tmp_path):
    folder = shutil.copytree(RELEASED / "run-v1", tmp_path / "run")
    (folder / "manifest.json").write_text(json.dumps({"format_version": 999}))
    with pytest.raises(cp.InputError, match="newer causalprobe"):
        cp.compare(folder)
