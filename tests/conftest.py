import os
import shutil
import sys

import pytest

import causalprobe as cp
from causalprobe.cli.app import main

# Two workers share the cores, and torch's and BLAS's idle threads would otherwise spin on them.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A worker for each file, and one for all heavy tests, so that each model is compiled once."""
    for item in items:
        group = (
            "heavy"
            if item.get_closest_marker("heavy")
            else item.nodeid.partition("::")[0].replace("/", "-")
        )
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(autouse=True)
def own_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "160")
    monkeypatch.setenv("CAUSALPROBE_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def invoke(monkeypatch, capsys):
    """Run the command line in this process, and return what it printed or its error message."""

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["causalprobe", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        if fails:
            assert str(stop.value.code).startswith("Error: ") and "\n" not in stop.value.code
            return stop.value.code
        assert not stop.value.code
        return capsys.readouterr().out

    return run


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    import tiny  # here, since the analysis is also tested without torch

    return tiny.save_model(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def model(tiny_folder):
    return cp.load_model(tiny_folder, device="cpu")


@pytest.fixture(scope="session")
def bert():
    return cp.load_model("bert-base-cased", device="cpu")


@pytest.fixture(scope="session")
def probe_file(tmp_path_factory):
    import tiny

    path = tmp_path_factory.mktemp("probe") / "probe.safetensors"
    tiny.random_probe().save(path)
    return path


@pytest.fixture
def client():
    """Of a dask cluster whose one worker is in this process."""
    from distributed import Client
    from helpers import LOCAL_CLUSTER

    from causalprobe.engine.compute import single_threaded

    # The worker would otherwise limit this process's threads for good.
    with (
        single_threaded(),
        Client(processes=False, n_workers=1, protocol="tcp", **LOCAL_CLUSTER) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def visit():
    """Opens a report at a width, and fails on anything that it logs or fetches."""
    chromium = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if chromium is None:
        assert not os.environ.get("CI"), "CI installs Chromium"
        pytest.skip("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    problems = []

    def opened(report, width):
        page = browser.new_page(viewport={"width": width, "height": 720})
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "request",
            lambda r: r.url.startswith(("data:", report.as_uri())) or problems.append(r.url),
        )
        page.goto(report.as_uri())
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking"]
        )
        yield opened
        browser.close()
    assert not problems
