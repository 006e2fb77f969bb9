"""Knowing a file of ours that no ledger lists, as none of the first release's are."""

import json
import re
from pathlib import Path

from safetensors import SafetensorError, safe_open

_HEADERS = {
    "evaluation.csv": ["condition,metric,error,ci_low,ci_high,scored,unscored,interval"],
    "pairs.csv": [
        "condition,sentence_good,sentence_bad,subject,distractor,prob,sd,pmv,evv,single_pieces,reason"
    ],
    "probe-scores.csv": ["predictor,uuas,spearman", "predictor,root_accuracy,spearman"],
    "power.csv": ["intervention,ratio,subjects,distractors,items,draws,power,mc_error,pilot"],
    "sweep.csv": ["layer,quantity,intervention,estimate,ci_low,ci_high,reason"],
    "dropped.csv": ["dataset,item,reason"],
}
_BESIDE = {
    "power.png": "power.csv",
    "sweep.png": "sweep.csv",
    "trees.png": "probe-scores.csv",
    "depths.png": "probe-scores.csv",
    "decoders.npy": "dropped.csv",
    "rivals.npz": "dropped.csv",
}
_OUR_TITLE = r"(Does \S+( model)? use the|The study across the layers of) "
_REPORTS = {
    "report.html": rf'<!doctype html>\n.*?<link rel="icon" href="data:,">\n<title>{_OUR_TITLE}',
    "report.md": rf"# {_OUR_TITLE}.*the software was causalprobe",
    "report.tex": r"\\documentclass\{article\}\n\\usepackage\[margin=2cm,landscape\]\{geometry\}\n"
    r".*the software was causalprobe",
}


def _text(path: Path) -> str:
    return path.read_text("utf-8", "replace") if path.is_file() else ""


def _record(path: Path) -> dict:
    try:
        record = json.loads(_text(path))
    except ValueError:
        return {}
    return record if isinstance(record, dict) and "format_version" in record else {}


def _of_analysis(folder: Path) -> set[str]:
    record = _record(folder / "analysis.json")
    if not isinstance(steps := record.get("steps"), dict):
        return set()
    tables = (f"{name}.csv" for step in steps.values() for name in step.get("tables", ()))
    return {"analysis.json", *tables, *(["posterior.nc"] if "fit" in steps else [])}


def is_probe(path: Path) -> bool:
    try:
        with safe_open(path, "numpy") as file:
            return {"format_version", "layer", "tree_distances"} <= set(file.metadata() or ())
    except (SafetensorError, OSError):
        return False


def is_recognised(folder: Path, name: str) -> bool:
    """By the folder's manifest; failing that, by its exact header, or by the file it came with."""
    path = folder / name
    if name in _HEADERS:
        with path.open(encoding="utf-8", errors="replace") as file:
            return file.readline(1000).rstrip("\n") in _HEADERS[name]
    if name in _BESIDE:
        return (folder / _BESIDE[name]).is_file() and is_recognised(folder, _BESIDE[name])
    if name in _REPORTS:
        return bool(re.match(_REPORTS[name], _text(path), re.DOTALL))
    if name.startswith("figures/"):
        return any(name in _text(folder / r) and is_recognised(folder, r) for r in _REPORTS)
    if name == "truth.csv":
        return "simulation" in _record(folder / "manifest.json")
    return name in _of_analysis(folder) or is_probe(path)
