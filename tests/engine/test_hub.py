"""Finding a model by its name and revision."""

import shutil
import socket

import huggingface_hub
import pytest
import tiny
import transformers

import causalprobe as cp
from causalprobe.engine import checkpoints


@pytest.fixture
def cut_off(tiny_folder, tmp_path, monkeypatch):
    """A cache with two commits of `lab/tiny`, and a hub at a port where nothing listens."""
    repository = tmp_path / "hub" / "models--lab--tiny"
    shutil.copytree(tiny_folder, repository / "snapshots" / ("a" * 40))
    tiny.save_model(repository / "snapshots" / ("b" * 40), seed=1)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("a" * 40)
    (repository / "refs" / "step-1").write_text("b" * 40)
    constants = huggingface_hub.constants
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", endpoint)
        monkeypatch.setattr(transformers.utils.hub, "_hf_api", None)  # it keeps its first endpoint
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(repository.parent))
        yield


def test_a_cached_model_loads_at_each_revision_without_the_hub(cut_off, model, capsys):
    latest = cp.load_model("lab/tiny", device="cpu")
    assert (latest.revision, latest.fingerprint) == ("a" * 40, model.fingerprint)
    assert "using the cached copy" in capsys.readouterr().err
    for revision in ("step-1", "b" * 40):
        earlier = cp.load_model("lab/tiny", device="cpu", revision=revision)
        assert earlier.revision == "b" * 40 and earlier.fingerprint != model.fingerprint


def test_only_a_models_folder_hides_a_short_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "gpt2").mkdir()
    assert checkpoints.full_name("gpt2") == "openai-community/gpt2"
    (tmp_path / "gpt2" / "config.json").touch()
    assert checkpoints.full_name("gpt2") == "gpt2"


def test_a_folder_has_no_revisions(tiny_folder):
    with pytest.raises(cp.InputError, match="only a model on the hub has revisions"):
        cp.load_model(tiny_folder, revision="main")
