"""What earlier releases stored still opens. Add to tests/released; never rewrite it."""

import json
import shutil

import pandas as pd
import pytest
import xarray as xr
from inputs import ROOT

import causalprobe as cp

RELEASED = ROOT / "tests" / "released"


@pytest.mark.parametrize("folder", sorted(RELEASED.glob("run-v*")), ids=lambda path: path.name)
def test_a_stored_run_opens_whole(folder, tmp_path):
    run = cp.Run(folder)
    assert run.finished and len(run.samples()) == run.manifest["rows"]
    stored = pd.read_csv(folder / "comparisons.csv")
    assert list(cp.compare(run).comparisons["estimate"]) == pytest.approx(list(stored["estimate"]))
    assert "bert-base-cased" in cp.report(folder, tmp_path).read_text()
    with xr.open_datatree(folder / "posterior.nc", engine="h5netcdf") as posterior:
        alpha = posterior["posterior"]["alpha"].sel(dataset="all").mean().item()
    assert alpha == pytest.approx(pd.read_csv(folder / "parameters.csv")["mean"][0])


def test_a_newer_format_is_refused(tmp_path):
    folder = shutil.copytree(RELEASED / "run-v1", tmp_path / "run")
    (folder / "manifest.json").write_text(json.dumps({"format_version": 999}))
    with pytest.raises(cp.InputError, match="newer causalprobe"):
        cp.compare(folder)
