"""Names in any script, of any length, survive the terminal, LaTeX and the figures."""

import io
import os
import shutil
import subprocess
import sys
from itertools import pairwise

import pandas as pd
import pytest
from helpers import command, pdflatex
from matplotlib import font_manager
from matplotlib.image import imread

from causalprobe.progress import note
from causalprobe.reporting import fonts, latex, render, style
from causalprobe.reporting.blocks import Heading, Table, Text
from causalprobe.study.report import figures, power_figure, sweep_figure

ARMS = [f"{'steer the distractor toward the subject, ' * 4}run {n}" for n in range(36)]
ENDS = {"ci_low": 0.2, "ci_high": 0.6}


def ratios(names):
    ends = {"ratio": 1, "ratio_low": 0.9, "ratio_high": 1.2, "radius": 1}
    return pd.DataFrame({"intervention": names} | ends)


def crossed(**levels):
    return pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)


def test_help_and_errors_print_in_windows_1252():
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(command("simulate", "--help"), env=environment, capture_output=True)
    assert done.returncode == 0 and b"?" not in done.stdout and b"\\u" not in done.stdout
    done = subprocess.run(command("α−2"), env=environment, capture_output=True)
    assert b"'alpha-2'" in done.stderr


def test_what_an_encoding_lacks_is_spelled_out_and_columns_stay_in_line(monkeypatch):
    for name in ("stdout", "stderr"):
        monkeypatch.setattr(sys, name, io.TextIOWrapper(io.BytesIO(), "cp1252"))
    cells = pd.DataFrame({"name": ["α", "é猫"], "value": ["−0.2", "≤1"]})
    *_, first, second = render.text([Table("Δ", cells)]).splitlines()
    assert (first.split(), second.split()) == (["alpha", "-0.2"], ["é\\u732b", "<=1"])
    assert first.index("-") == second.index("<")
    note("Δ is −0.2")
    assert sys.stderr.buffer.getvalue().strip() == b"Delta is -0.2"


def test_latex_compiles_with_any_letter(tmp_path, capsys):
    names = ["Кошка", "θ", "猫", "किताब", "😀", "[a]", "*b", "\\input{x} $^_%#&~", "x" * 200]
    every = " ".join(map(chr, latex.latexencode.get_builtin_uni2latex_dict()))
    blocks = [Heading(names[0]), Table(names[2], pd.DataFrame({"θ": names})), Text(every)]
    path = render.write_document(blocks, " ".join(names[:3]), tmp_path, "latex")
    source = path.read_text("utf-8")
    assert r"\theta" in source and r"\CYRK" in source and "猫" in source
    assert capsys.readouterr().err.count("pdflatex has no letters") == 1
    pdflatex(path)


@pytest.fixture
def draw_name():
    def forget():
        fonts._search.cache_clear()
        fonts.note_missing_font.cache_clear()

    forget()
    yield lambda name, kind="png": style.export(
        lambda: figures.ratios(ratios([name]), (1, 2)), kind
    )
    forget()


def test_cjk_is_drawn_with_an_installed_font(draw_name, capsys):
    if not shutil.which("fc-list") or not subprocess.check_output(["fc-list", ":lang=zh"]):
        pytest.skip("no Chinese font is installed")
    cat, dog = (imread(io.BytesIO(draw_name(name))) for name in "猫狗")
    assert (cat != dog).any()  # two boxes would be alike
    assert draw_name("猫", "pdf") and not capsys.readouterr().err


def test_without_a_font_there_is_one_note(draw_name, monkeypatch, capsys):
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    draw_name("Кошка θ")
    draw_name("猫", "svg")
    assert not capsys.readouterr().err
    cat, dog = draw_name("猫"), draw_name("狗")
    assert cat == dog and capsys.readouterr().err.count("No installed font") == 1


CROWDED = {
    "ratios": lambda: figures.ratios(ratios(ARMS), (0.8, 1.25)),
    "curves": lambda: figures.curves(
        crossed(dataset=ARMS[:2], metric=["prob"], intervention=ARMS, delta=[1, 2]).assign(
            error=0.4, **ENDS
        ),
        "delta",
        "δ",
    ),
    "sweep": lambda: sweep_figure.sweep(
        crossed(quantity=["alpha_ratio"], intervention=ARMS, layer=[1, 2]).assign(
            estimate=0.4, **ENDS
        )
    ),
    "power": lambda: power_figure.power(
        crossed(intervention=ARMS[:8], draws=[2], items=[10, 20]).assign(
            subjects=9, distractors=9, power=0.5, mc_error=0.1
        ),
        0.8,
    ),
}


@pytest.mark.parametrize("name", CROWDED)
def test_many_long_names_leave_room_for_the_data(name):
    figure = CROWDED[name]()
    figure.draw_without_rendering()
    assert figure.get_figwidth() < 15
    assert all(min(ax.bbox.size) > figure.dpi for ax in figure.axes)  # an inch each way
    (key,) = figure.legends
    assert 0 <= key.get_window_extent().x0 < key.get_window_extent().x1 <= figure.bbox.x1
    assert len({text.get_text() for text in key.texts}) == len(key.texts)
    labels = [label.get_window_extent() for label in figure.axes[0].get_yticklabels()]
    assert not any(a.overlaps(b) for a, b in pairwise(labels))
