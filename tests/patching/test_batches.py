"""How `patch` cuts its work into batches."""

import json

import pandas as pd
import pytest
import tiny
from dispatches import Dispatches
from patched import samples

import causalprobe as cp
from causalprobe.engine.compute import single_threaded
from causalprobe.patching.arms import PatchJob

TEXT = "The {subject: pilot|pilots} %s near the kings {answer: is|are} tall."


@pytest.fixture(scope="module")
def gpt2_sized(tmp_path_factory):
    """With GPT-2's blocks and heads, which are all that the count of operations depends on."""
    sizes = {"num_hidden_layers": 12, "num_attention_heads": 12, "hidden_size": 24}
    folder = tiny.save_model(tmp_path_factory.mktemp("gpt2"), "gpt2", **sizes)
    return cp.load_model(folder, device="cpu", batch_tokens=2**16)


@pytest.mark.parametrize("options", [{}, {"component": "heads", "regions": "answer"}])
def test_a_sample_takes_under_one_operation(gpt2_sized, options, tmp_path, monkeypatch):
    seen, sample = Dispatches(), PatchJob._sample

    def counted(job, model, items):
        with seen:
            return sample(job, model, items)

    monkeypatch.setattr(PatchJob, "_sample", counted)
    with single_threaded():
        cp.patch(task="subject-number", out=tmp_path, items=120, model=gpt2_sized, **options)
    assert 0 < seen.count < cp.Run(tmp_path).manifest["rows"] and not seen.waits


@pytest.mark.slow
def test_samples_do_not_depend_on_the_batches(tiny_folder, invoke, tmp_path):
    for name, flags in {"large": (), "small": ("--batch-tokens", 20)}.items():
        task = "--task", "subject-number", "--items", 6, "--component", "mlp"
        invoke("patch", *task, "--model", tiny_folder, "--out", tmp_path / name, *flags)
    large, small = (cp.Run(tmp_path / name) for name in ("large", "small"))
    pd.testing.assert_frame_equal(large.samples(), small.samples(), atol=1e-4)
    assert small.manifest["shard_rows"] < large.manifest["shard_rows"]
    assert large.manifest["model"]["rung"] == "branches"


def test_a_run_of_the_release_resumes_without_what_it_could_not_patch(tmp_path):
    """It had no prompt over 512 tokens, and no last layer for a model without a fast path."""
    folder = tiny.save_model(tmp_path / "opt", "opt", max_position_embeddings=600)
    model = cp.load_model(folder, device="cpu")
    table = pd.DataFrame({"text": [TEXT % "here", TEXT % " ".join(["here"] * 520)]})
    assert samples(table, tmp_path / "new", model, layers=[4])["item"].nunique() == 2

    begun = samples(table[:1], tmp_path / "old", model, layers=[0, 1, 2, 3])
    file = tmp_path / "old" / "manifest.json"
    file.write_text(file.read_text().replace('"rung": "branches"', '"path": "general"'))
    assert "path" in json.loads(file.read_text())["model"]
    (tmp_path / "old" / "samples" / "part-00000.parquet").unlink()
    pd.testing.assert_frame_equal(samples(table, tmp_path / "old", model), begun)
