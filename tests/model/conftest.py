import pytest
import tiny

import causalprobe as cp


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    return tiny.save_model(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def model(tiny_folder):
    return cp.load_model(tiny_folder, device="cpu")


@pytest.fixture(scope="session")
def bert():
    return cp.load_model("bert-base-cased", device="cpu")


@pytest.fixture(scope="session")
def probe_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("probe") / "probe.safetensors"
    tiny.random_probe().save(path)
    return path
