"""Progress in a log file is a few whole lines."""

from causalprobe import progress


def test_quick_work_logs_nothing(capsys):
    with progress.progress("Sampling", 3) as advance:
        advance(3)
    assert capsys.readouterr() == ("", "")


def test_long_work_logs_plain_lines_even_inside_other_work(capsys, monkeypatch):
    monkeypatch.setattr(progress, "LOG_INTERVAL", 0)
    with progress.progress("Outer", None), progress.progress("Sampling", 4) as advance:
        advance(1)
        advance(2)
    log = capsys.readouterr().err
    assert log.splitlines()[-1].startswith("Sampling:") and "3/4" in log
    assert all(line and line.isprintable() for line in log.split("\n")[:-1])


def test_a_tracked_loop_gives_each_item_and_counts_it(capsys, monkeypatch):
    monkeypatch.setattr(progress, "LOG_INTERVAL", 0)
    assert list(progress.tracked("Letters", "abc")) == ["a", "b", "c"]
    assert "3/3" in capsys.readouterr().err
