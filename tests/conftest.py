import sys

import pytest

from causalprobe.cli import main


@pytest.fixture(autouse=True)
def own_probe_cache(tmp_path, monkeypatch):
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
