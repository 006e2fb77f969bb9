"""Why a parameter is not identified, and what a fit warns of."""

from causalprobe.reporting.wording.phrases import Phrases
from causalprobe.study.bayes.reasons import Fitted

_INSEPARABLE = {
    "alpha": "α from ε; swap-subspace, swapped, would",
    "epsilon": "ε from α; swap-subspace, swapped, would",
    "gamma": "γ from α_a; swap-subspace and swapped rows would",
    "alpha_ratio": "α_a from γ; swapped rows and controls would",
}

PHRASES: Phrases = {
    Fitted.FIXED: "fixed by the model",
    Fitted.INSEPARABLE: lambda name: f"the paper's arms cannot separate {_INSEPARABLE[name]}",
    Fitted.DATASET_LACKS_ROWS: "this dataset lacks the rows that measure it",
    Fitted.MOSTLY_PRIOR: "the posterior is little narrower than the prior",
    Fitted.NOT_FITTED: "A6 was not fitted: {why}.",
    Fitted.NOT_CONVERGED: "The A6 fit did not converge (R-hat up to {max_r_hat:.3f}, {divergences} "
    "divergences, bulk ESS down to {min_ess_bulk:.0f}). Do not quote its posteriors; the plain "
    "estimates and the verdicts do not depend on it. “causalprobe analyze” with more "
    "--posterior-draws may settle it.",
    Fitted.BINARY_METRIC: "{metric} is a 0/1 metric: on it α tends to come out high and γ mostly "
    "prior.",
    Fitted.NUMBER_ASSUMED: "The table has no decoded numbers, so the fit takes N = 0 for "
    "match-subject and swap-subspace and N = 1 elsewhere.",
    Fitted.NO_CEILING: "The error is not shown to level off, so Δ and c are relative to the "
    "farthest radius ({radius:g}).",
}
