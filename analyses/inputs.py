"""Where the analyses find public data and put their results."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
REPORTS = ROOT / "reports"
RUNS = ROOT / "runs"  # ignored by git; a script run again resumes from here
VECTORS = RUNS / "vectors"
DATA = Path(os.environ.get("CAUSALPROBE_DATA", ROOT.parent / "shared" / "data"))


def ewt(part: str) -> Path:
    return DATA / "ud-english-ewt" / f"en_ewt-ud-{part}.conllu.gz"


def probe_file(layer: int, kind: str = "distance", seed: int = 0) -> Path:
    """A probe written by train_probes.py."""
    return RUNS / "probes" / f"{kind}-layer{layer}-seed{seed}.safetensors"
