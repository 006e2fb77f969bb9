"""Where the analyses find public data and put their results."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from scipy.stats import binomtest

from causalprobe.reporting.blocks import Picture, unfolded
from causalprobe.reporting.render import save_picture
from causalprobe.settings import Design
from causalprobe.study.report.sections import report_blocks
from causalprobe.study.stored import load_results

ROOT = Path(__file__).resolve().parent.parent
REPORTS = ROOT / "reports"
RUNS = ROOT / "runs"  # ignored by git; a script run again resumes from here
VECTORS = RUNS / "vectors"
DATA = Path(os.environ.get("CAUSALPROBE_DATA", ROOT.parent / "shared" / "data"))
DEFAULT_SAMPLES = ROOT / "data" / "samples.parquet"  # written by default_study.py
# α, γ and the answers about the subspace need no other targeted arm, and no more radii.
ONE_MOVE = Design(arms="match-subject", radii=1)


def ewt(part: str) -> Path:
    return DATA / "ud-english-ewt" / f"en_ewt-ud-{part}.conllu.gz"


def sequoia(part: str) -> Path:
    return DATA / "ud-french-sequoia" / f"fr_sequoia-ud-{part}.conllu.gz"


def publish(run: Path, name: str, *, report: bool = False, figures: Sequence[str] = ()) -> None:
    """Copy a run's result tables, from which `causalprobe report` can render it, to reports/."""
    (REPORTS / name).mkdir(parents=True, exist_ok=True)
    for file in (*run.glob("*.csv"), run / "analysis.json", *[run / "report.html"] * report):
        shutil.copy(file, REPORTS / name)
    for block in unfolded(report_blocks(load_results(run))):
        if isinstance(block, Picture) and block.name in figures:
            save_picture(block, REPORTS / name / f"{block.name}.png")


def rate(events: Sequence[bool]) -> dict[str, float]:
    """Of independent trials, with its exact 95% interval."""
    count = int(sum(events))
    low, high = binomtest(count, len(events)).proportion_ci()
    return {
        "trials": len(events),
        "count": count,
        "rate": count / len(events),
        "ci_low": low,
        "ci_high": high,
    }
