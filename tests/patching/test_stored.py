"""A damaged record of `patch` gets one message that names the key."""

import json
import shutil
from pathlib import Path

import pytest

import causalprobe as cp

RELEASED = Path(__file__).parents[1] / "released" / "patch-v2"


@pytest.mark.parametrize("name", ["manifest.json", "effects.json"])
def test_a_record_that_lacks_a_key_names_it(name, tmp_path):
    folder = shutil.copytree(RELEASED, tmp_path / "run")
    record = json.loads((folder / name).read_bytes())
    del record["patch"]["passes"]
    (folder / name).write_text(json.dumps(record))
    with pytest.raises(cp.InputError, match=f"{name} is damaged: it lacks the key patch.passes"):
        if name == "manifest.json":
            cp.patch(out=folder, task="role", model=tmp_path / "never-loaded")
        else:
            cp.report(folder)
