# The one list of public names: lazy_loader reads it at run time, and so do type checkers.
from .errors import InputError as InputError
from .interventions.definitions import Intervention as Intervention, Points as Points
from .models.loading import load_model as load_model
from .sampling.runner import sample as sample
from .settings import Design as Design
from .store.layout import Run as Run
from .store.source import Samples as Samples
from .study.assumptions.judging import Assumption as Assumption, Check as Check
from .study.bayes.priors import Prior as Prior, Priors as Priors
from .study.evidence import Evidence as Evidence
from .study.rules import Margins as Margins
from .study.scenario import Layout as Layout, Truth as Truth
from .study.words import problem_words as problem_words
from .subspaces.probes.probe import Probe as Probe, load_probe as load_probe
from .subspaces.probes.training import train_probe as train_probe
from .workflows.analysis import Analysis as Analysis, analyze as analyze, report as report
from .workflows.evaluation import Evaluation as Evaluation, evaluate as evaluate
from .workflows.fitting import Fit as Fit, fit as fit
from .workflows.patch_analysis import Patching as Patching
from .workflows.patching import patch as patch
from .workflows.planning import Power as Power, power as power, simulate as simulate
from .workflows.probing import ProbeScores as ProbeScores, evaluate_probe as evaluate_probe
from .workflows.study import run as run
from .workflows.sweeping import Sweep as Sweep, sweep as sweep
from .workflows.testing import PairedTests as PairedTests, paired_test as paired_test
from .workflows.verdicts import (
    Checks as Checks,
    Comparisons as Comparisons,
    check as check,
    compare as compare,
)
