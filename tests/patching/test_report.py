"""A stored `patch` run opens, and its report is drawn again without the model."""

import json
import shutil

import pytest
from helpers import RELEASED

import causalprobe as cp


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(RELEASED / "patch-v2", tmp_path / "run")


def test_a_released_run_opens_and_renders_from_its_effects_alone(stored):
    assert len(cp.Run(stored).samples()) == 16
    shutil.rmtree(stored / "samples")
    (stored / "manifest.json").unlink()
    report = cp.report(stored, format="markdown").read_text(encoding="utf-8")
    assert "“means” is used at 1 of 1 site" in report and "There it carries 87%" in report
    assert "from L10.resid, at the position of the prediction" in report
    assert "beyond 5%" in report and (stored / "map.png").exists()


def test_effects_that_lost_a_row_or_are_newer_are_refused(stored):
    table, record = stored / "effects.csv", stored / "effects.json"
    table.write_bytes(b"".join(table.read_bytes().splitlines(keepends=True)[:-1]))
    with pytest.raises(cp.InputError, match="lost or gained rows"):
        cp.report(stored)
    record.write_text(json.dumps(json.loads(record.read_bytes()) | {"format_version": 99}))
    with pytest.raises(cp.InputError, match="newer causalprobe"):
        cp.report(stored)


@pytest.mark.parametrize(
    ("folder", "said"),
    [
        ("effects-v2", "L2.mlp"),
        ("claims-v1", "The circuit is necessary"),
        ("steering-v1", "like-random"),
    ],
)
def test_each_newer_format_of_results_renders(folder, said, tmp_path):
    assert said in cp.report(RELEASED / folder, tmp_path, format="markdown").read_text(
        encoding="utf-8"
    )
