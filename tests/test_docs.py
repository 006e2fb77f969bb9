"""Every command and code block in the README and the docs runs, or is listed with the reason."""

import inspect
import re
import shlex
from itertools import islice

import numpy as np
import pandas as pd
import pytest
import tiny
from helpers import EXAMPLES
from inputs import ROOT
from typer.main import get_command

import causalprobe as cp
from causalprobe.cli.app import app
from causalprobe.prompts.agreement.stimuli import read_stimuli
from causalprobe.prompts.ioi import ioi_pairs
from causalprobe.prompts.places import read_places
from causalprobe.prompts.reading import read_pairs

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
_FITS = "it compiles and fits the regression; tests/study runs the same command at a small size"
NOT_RUN = {
    "causalprobe run": _FITS,
    "causalprobe analyze": _FITS,
    "uv run pytest": "it is these tests",
    "uv run --with transformer-lens": "it is a benchmark, and installs its rivals",
    "CAUSALPROBE_DATA=": "it trains probes for half an hour",
    "dask scheduler": "it needs several GPUs",
    "from dask_jobqueue": "it needs Slurm",
    "network = peft": "it needs the reader's own adapter; tests/engine runs one",
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    for block in blocks(page, "sh"):
        lines = [block] if block.startswith("dask") else block.replace("\\\n", " ").splitlines()
        yield from (re.sub(r"^uv run (?=causalprobe)", "", line) for line in lines)


def is_run(text):
    return not text.startswith(tuple(NOT_RUN))


def having(found):
    pages = [page for page in PAGES if any(found(page))]
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def test_every_block_is_run_or_listed_and_every_command_parses():
    every = [text for page in PAGES for text in (*commands(page), *blocks(page, "py"))]
    assert all(text.startswith("causalprobe ") for text in filter(is_run, every))
    assert all(any(text.startswith(start) for text in every) for start in NOT_RUN)
    for page in PAGES:
        fences = re.findall(r"^```(.*)", page.read_text(), re.MULTILINE)
        assert set(fences[::2]) <= {"sh", "python", "py", "csv"}, page
    for text in every:
        if text.startswith("causalprobe ") and not is_run(text):
            _, name, *flags = shlex.split(text, comments=True)
            get_command(app).commands[name].make_context(name, flags)


@having(lambda page: blocks(page, "csv"))
def test_the_example_tables_are_read(page, tmp_path):
    readers = {"site": read_places, "construction": read_stimuli}
    for block in blocks(page, "csv"):
        (tmp_path / "table.csv").write_text(block)
        first = block.partition(",")[0]
        if first == "positive":
            assert list(pd.read_csv(tmp_path / "table.csv")) == ["positive", "negative"]
            continue
        options = {"has_donors": False} if first == "prompt" else {}
        rows = list(readers.get(first, read_pairs)(tmp_path / "table.csv", **options))
        assert len(rows) == len(block.splitlines()) - 1


def write_inputs(folder):
    """The files that the commands name."""
    pairs = list(islice(ioi_pairs(0), 8))
    pd.DataFrame({"text": [pair.text for pair in pairs]}).assign(template=np.arange(8) // 2).to_csv(
        folder / "items.csv"
    )
    (folder / "circuit.csv").write_text(blocks(ROOT / "docs" / "circuit.md", "csv")[0])
    nouns = pd.Series(["pilot", "king", "doctor", "boy", "girl", "nurse"])
    sentences = {
        "sentence_good": "The " + nouns + " is old.",
        "sentence_bad": "The " + nouns + " are old.",
    }
    contrast = {"positive": "I love the " + nouns, "negative": "I hate the " + nouns}
    pd.DataFrame(sentences | contrast).to_csv(folder / "pairs.csv")
    pd.DataFrame({"prompt": "The " + nouns + " was", "answer": " good", "wrong": " bad"}).to_csv(
        folder / "prompts.csv"
    )
    np.save(folder / "v.npy", np.ones(768))
    names = ["name", "template", "layer", "head", "run"]
    heads = pd.MultiIndex.from_product(
        [*[range(3)] * 4, ["corrupt", "patched"]], names=names
    ).to_frame(index=False)
    heads["prompt"] = 3 * heads["name"] + heads["template"]
    heads.assign(logit_diff=np.random.default_rng(0).normal(size=len(heads))).to_csv(
        folder / "heads.csv"
    )
    for part in ("train", "dev"):
        tiny.save_treebank(folder / f"en_ewt-ud-{part}.conllu")


@having(lambda page: filter(is_run, commands(page)))
@pytest.mark.slow
def test_the_commands_run_at_a_small_size(page, tiny_folder, invoke, tmp_path, monkeypatch):
    write_inputs(tmp_path)
    monkeypatch.chdir(tmp_path)
    smaller = {
        "patch": ["--items", 2],
        "circuit": ["--items", 12, "--clusters", "text"],
        "steer": ["--items", 2, "--random", 19, "--doses", 1],
        "probe": ["--model", tiny_folder],
        "sample": ["--model", tiny_folder, "--items", 2, "--radii", 1],
    }
    for line in filter(is_run, commands(page)):
        _, name, *flags = shlex.split(
            line.replace("--layer 4", "--layer 2 --rank 8"), comments=True
        )
        if name == "report":
            (tmp_path / "runs").mkdir(exist_ok=True)
            (tmp_path / flags[0]).symlink_to(ROOT / "reports" / "ioi" / "direct")
        if name == "patch":
            smaller["patch"][1] = 24 if "--subspace" in flags else 2
        assert invoke(name, *flags, *smaller.get(name, ()))


@having(lambda page: blocks(page, "python"))
@pytest.mark.slow
def test_the_python_examples_run(page, tmp_path, monkeypatch, capsys):
    """A line that ends in `# prints: text` must print that text."""
    (tmp_path / "data").symlink_to(EXAMPLES)
    monkeypatch.chdir(tmp_path)
    code = "\n".join(blocks(page, "python")).replace("SIZE = 96", "SIZE = 8")
    exec(compile(code, page.name, "exec"), {"__name__": "__main__"})
    promised, printed = re.findall(r"# prints: (.*)", code), capsys.readouterr().out
    assert promised and [text for text in promised if text not in printed] == []


def test_every_public_name_is_documented_and_each_function_has_an_example():
    reference = (ROOT / "docs" / "python.md").read_text()
    for name in cp.__all__:
        public = getattr(cp, name)
        assert public.__name__ == name and f"`{name}" in reference
        if inspect.isfunction(public):
            assert re.search(rf"\n    .*\b{name}\(", inspect.getdoc(public)), name


def test_every_link_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for page in (*PAGES, ROOT / "CHANGELOG.md"):
        for file, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (
                page,
                file,
                anchor,
            )


def test_the_manual_is_short_and_says_token():
    assert sum(len(page.read_text().split()) for page in (ROOT / "docs").glob("*.md")) < 10_000
    for page in PAGES:
        assert "piece" not in re.sub("`[^`]*`", "", page.read_text()), page
