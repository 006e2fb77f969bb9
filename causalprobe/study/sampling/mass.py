"""Mass: the probability that a model puts on the whole verb list, with no intervention.

`prob` is a share of this mass, so where it is low, `prob` is a ratio of leftovers.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from torch import Tensor

from causalprobe.engine.language_model import LanguageModel
from causalprobe.engine.passes import LogProbs
from causalprobe.engine.portions import read_words
from causalprobe.progress import note, progress
from causalprobe.prompts.agreement.verbs import Verbs
from causalprobe.study.items import Item
from causalprobe.study.settings import LOW_MASS

NAMED_TEMPLATES = 20


def mass(log_probs: Tensor) -> Tensor:
    """From those of the list's tokens, (..., tokens)."""
    return log_probs.exp().sum(-1).clamp(max=1)


def clean_masses(model: LanguageModel, items: Sequence[Item], verbs: Verbs) -> np.ndarray:
    masses = np.empty(len(items))
    sentences, positions = [i.sentence.ids for i in items], [i.sentence.verb for i in items]
    with progress("Checking the templates (items)", len(items)) as advance:
        for portion, log_probs in read_words(model, sentences, positions, verbs.tokens, LogProbs):
            masses[portion] = mass(log_probs).numpy()
            advance(len(portion))
    return masses


def warn_of_low_mass(model: LanguageModel, items: Sequence[Item], verbs: Verbs) -> None:
    masses = pd.Series(clean_masses(model, items, verbs))
    medians = masses.groupby([item.template for item in items]).median()
    low = medians[medians < LOW_MASS].sort_values(kind="stable")
    if len(low):
        note(
            f"Warning: in {len(low):,} of {len(medians):,} templates the model mostly wants some "
            f"other word than a verb of the list (median mass under {LOW_MASS}), so errors there "
            "are ratios of leftovers:"
        )
    for template, median in low.head(NAMED_TEMPLATES).items():
        note(f"  {median:.2f}  {template}")
    if len(low) > NAMED_TEMPLATES:
        note(f"  and {len(low) - NAMED_TEMPLATES:,} more; see the samples' mass column")
