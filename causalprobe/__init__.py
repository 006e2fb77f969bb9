"""Test causal claims about what a language model's representations do.

The names in `__all__` are the public interface; submodules are not. Each is imported on first
use, so that analysis never loads torch and `--help` loads nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from causalprobe.errors import InputError
    from causalprobe.interventions.definitions import Intervention, Points
    from causalprobe.models.loading import load_model
    from causalprobe.probes.probe import Probe, load_probe
    from causalprobe.probes.training import train_probe
    from causalprobe.sampling.runner import sample
    from causalprobe.settings import Design
    from causalprobe.stats.assumptions.verdicts import Assumption, Check
    from causalprobe.stats.bayes.priors import Prior, Priors
    from causalprobe.stats.evidence import Evidence
    from causalprobe.stats.rules import Margins
    from causalprobe.stats.simulation import Layout, Truth
    from causalprobe.stats.words import problem_words
    from causalprobe.store.layout import Run
    from causalprobe.store.source import Samples
    from causalprobe.workflows.analysis import (
        Analysis,
        Checks,
        Comparisons,
        Fit,
        analyze,
        check,
        compare,
        fit,
        report,
    )
    from causalprobe.workflows.evaluation import Evaluation, evaluate
    from causalprobe.workflows.planning import Power, power, simulate
    from causalprobe.workflows.probing import ProbeScores, evaluate_probe
    from causalprobe.workflows.study import Sweep, run, sweep

_MODULES = {
    "errors": ("InputError",),
    "interventions.definitions": ("Intervention", "Points"),
    "models.loading": ("load_model",),
    "probes.probe": ("Probe", "load_probe"),
    "probes.training": ("train_probe",),
    "sampling.runner": ("sample",),
    "settings": ("Design",),
    "stats.assumptions.verdicts": ("Assumption", "Check"),
    "stats.bayes.priors": ("Prior", "Priors"),
    "stats.evidence": ("Evidence",),
    "stats.rules": ("Margins",),
    "stats.simulation": ("Layout", "Truth"),
    "stats.words": ("problem_words",),
    "store.layout": ("Run",),
    "store.source": ("Samples",),
    "workflows.analysis": (
        "Analysis",
        "Checks",
        "Comparisons",
        "Fit",
        "analyze",
        "check",
        "compare",
        "fit",
        "report",
    ),
    "workflows.evaluation": ("Evaluation", "evaluate"),
    "workflows.planning": ("Power", "power", "simulate"),
    "workflows.probing": ("ProbeScores", "evaluate_probe"),
    "workflows.study": ("Sweep", "run", "sweep"),
}
__all__ = [name for names in _MODULES.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"causalprobe.{module}"), name)
    raise AttributeError(f"module 'causalprobe' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
