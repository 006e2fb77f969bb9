# The one list of public names: lazy_loader reads it at run time, and so do type checkers.
from .circuits.api import CircuitClaims as CircuitClaims, circuit as circuit
from .engine.loading import load_model as load_model
from .errors import InputError as InputError
from .evaluation.api import Evaluation as Evaluation, evaluate as evaluate
from .paired.api import PairedTests as PairedTests, paired_test as paired_test
from .patching.api import Patching as Patching, patch as patch
from .runs.folder import Run as Run
from .settings import Design as Design
from .steering.api import Steering as Steering, steer as steer
from .study.analysis.assumptions.judging import Assumption as Assumption, Check as Check
from .study.analysis.bayes.priors import Prior as Prior, Priors as Priors
from .study.analysis.evidence import Evidence as Evidence
from .study.analysis.rules import Margins as Margins
from .study.analysis.words import problem_words as problem_words
from .study.api.analysis import Analysis as Analysis, analyze as analyze
from .study.api.fitting import Fit as Fit, fit as fit
from .study.api.planning import Power as Power, power as power, simulate as simulate
from .study.api.sampling import run as run, sample as sample
from .study.api.sweeping import Sweep as Sweep, sweep as sweep
from .study.api.verdicts import (
    Checks as Checks,
    Comparisons as Comparisons,
    check as check,
    compare as compare,
)
from .study.arms.definitions import Intervention as Intervention, Points as Points
from .study.samples.source import Samples as Samples
from .study.simulation.scenario import Layout as Layout, Truth as Truth
from .subspaces.probes.api import ProbeScores as ProbeScores, evaluate_probe as evaluate_probe
from .subspaces.probes.probe import Probe as Probe, load_probe as load_probe
from .subspaces.probes.training import train_probe as train_probe
from .tools import report as report
