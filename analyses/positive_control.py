"""γ must be large for a subspace built to contain BERT's singular-to-plural direction."""

import numpy as np
import pandas as pd
import torch
from inputs import REPORTS, RUNS

import causalprobe as cp
from causalprobe.files.results import write_csv
from causalprobe.prompts.agreement.candidates import candidate_stimuli
from causalprobe.study.analysis import contrasts
from causalprobe.study.analysis.evidence import scopes
from causalprobe.study.items import select_items
from causalprobe.study.samples.source import item_means
from causalprobe.study.sampling.decoders import clean_nouns
from causalprobe.subspaces.probes.catalog import SHIPPED


def with_number_direction(model, items):
    """The shipped probe with its last row replaced by plural − singular, from other sentences."""
    probe = cp.load_probe(SHIPPED)
    frames = candidate_stimuli(cp.Design(seed=1).resolved())
    others, _ = select_items(frames, items, model)
    _, _, distractors, twins = clean_nouns(model, others, probe.layer).unbind(1)
    steps = (twins - distractors) * torch.tensor([[1 if item.plural else -1] for item in others])
    direction = steps.mean(0).numpy()
    B = probe.B.copy()
    B[-1] = direction * np.linalg.norm(B[-1]) / np.linalg.norm(direction)
    return cp.Probe(B, probe.layer)


if __name__ == "__main__":
    model = cp.load_model("bert-base-cased")
    design = cp.Design(items=30, radii=1, draws=1)
    run = cp.sample(
        RUNS / "number-direction", design, model=model, probe=with_number_direction(model, 30)
    )
    gamma = contrasts.gamma(scopes(item_means(run), "prob")["all"])
    answer = cp.compare(run).answers.set_index("part").loc["q2-used", "answer"]
    table = pd.DataFrame(
        [(gamma.value, *gamma.interval(), answer)],
        columns=["gamma", "ci_low", "ci_high", "q2_used"],
    )
    print(table)
    write_csv(REPORTS / "calibration" / "positive-control.csv", table)
