"""Samples a second on BERT and GPT-2: causalprobe end to end, a batched forward hook, and nnsight.

    uv run --group analyses python analyses/benchmark.py [--device cuda] [bert] [gpt2]

All three run the `paper` preset's grid on the same items, and must agree. They take turns item by
item. On a CPU they have one thread and are timed by the process's CPU time.
"""

import argparse
import tempfile
import time
import warnings
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import nnsight
import numpy as np
import pandas as pd
import torch
from causalprobe.runs.local import compute_shards
from inputs import REPORTS

from causalprobe.engine.compute import single_threaded
from causalprobe.engine.loading import load_model
from causalprobe.files.results import write_csv
from causalprobe.prompts.agreement.candidates import candidate_stimuli
from causalprobe.runs.resume import RunWriter
from causalprobe.settings import Design
from causalprobe.study.sampling.plan import Plan, make_grid
from causalprobe.study.sampling.sampler import Sampler, clean_pass
from causalprobe.subspaces.probes.probe import Probe

LAYER = 7


@dataclass(frozen=True)
class Case:
    name: str
    templates: str
    tokens: int  # that the model reads, with its added tokens
    items: int
    block: object  # from a model, wrapped or not, to the block that puts out the layer
    options: dict  # of a rival's pass


CASES = {
    "bert": Case("bert-base-cased", "paper", 11, 2, lambda m: m.bert.encoder.layer[LAYER - 1], {}),
    "gpt2": Case(
        "gpt2",
        "varied",
        9,
        4,
        lambda m: m.transformer.h[LAYER - 1],
        {"logits_to_keep": 1, "use_cache": False},
    ),
}


def timed(device, work, *arguments):
    clock = time.perf_counter if device.type == "cuda" else time.process_time
    start = clock()
    result = work(*arguments)
    if device.type == "cuda":
        torch.cuda.synchronize()
    return clock() - start, result


def planned(model, case, count):
    """The job, with a random probe of the usual rank, and the first items of the case's length."""
    design = Design(preset="paper", templates=case.templates, items=20 * count).resolved()
    probe = Probe(np.random.default_rng(0).normal(size=(128, model.width)), LAYER)
    plan = Plan.of(design, make_grid(design, ()), candidate_stimuli(design), model, [probe])
    calibration = plan.calibrate()
    fitting = (item for item in plan.items if len(item.sentence.ids) == case.tokens)
    return plan.job(calibration.weights, calibration.scales), list(islice(fitting, count))


def ours(sampler, item, folder):
    """Clean passes, geometry, forward passes, metrics, decoding, Parquet and fsync."""
    for shard in compute_shards(sampler, {0: [item]}, lambda _: None):
        RunWriter(Path(folder), {}).write_shard(*shard)


def rivals(network, case):
    warnings.filterwarnings("ignore", "Module .* has a submodule named 'output'")
    wrapped = nnsight.NNsight(network())
    plain = network()  # nnsight alters the model that it wraps

    def hook(ids, position, vectors):
        def put(_module, _inputs, output):
            output[:, position] = vectors

        with case.block(plain).register_forward_hook(put):
            return plain(input_ids=ids, **case.options).logits

    def traced(ids, position, vectors):
        with wrapped.trace(input_ids=ids, **case.options):
            case.block(wrapped).output[:, position] = vectors
            logits = wrapped.output.logits.save()
        return logits

    return {"forward hook": hook, "nnsight": traced}


def rival(method, batch, sampler, item, vectors):
    """`prob` for each of `vectors`, which are handed over ready."""
    scorer, probs = sampler.job.scorer, []
    ids = torch.tensor([item.sentence.ids], device=vectors.device)
    readout = -1 if sampler.model.causal else item.sentence.verb
    for part in vectors.split(batch):
        logits = method(ids.expand(len(part), -1), item.sentence.distractor, part)
        chosen = logits[:, readout, scorer.tokens].float()
        probs.append(scorer(chosen, item.plural, item.verb_ids)["prob"])
    return torch.cat(probs).cpu().numpy()


def vectors_of(sampler, item):
    """The item's samples in the table's order, bar the last two, which swap the subject."""
    ((_, clean),) = clean_pass(sampler.model, [item], LAYER)
    moves = [m for m in sampler.moves(item, clean) if not m.swaps_subject]
    return torch.cat([m.vectors(clean.d) for m in moves]).to(
        getattr(torch, sampler.model.precision)
    )


def race(case, device):
    model = load_model(case.name, device=device)
    on_gpu = model.device.type == "cuda"
    job, items = planned(model, case, 32 if on_gpu else case.items)
    sampler = Sampler(model, job)
    methods = rivals(lambda: load_model(case.name, device=device).encoder.model, case)
    sizes, first = (256, 1024, 4096) if on_gpu else (16, 32, 64, 128), vectors_of(sampler, items[0])

    def trial(method, size):
        return timed(model.device, rival, method, size, sampler, items[0], first[: sizes[-1]])[0]

    best = {}
    for name, method in methods.items():
        rival(method, 2, sampler, items[0], first[:2])  # to warm up
        best[name] = min(sizes, key=lambda size, method=method: trial(method, size))
    # On a CPU the rivals run an even share of each item's samples, in full batches.
    share = len(first) if on_gpu else 2 * sizes[-1]
    chosen = np.linspace(0, len(first) - 1, share).astype(int)
    seconds, samples, differences = Counter(), Counter(), Counter()
    for item in items:
        with tempfile.TemporaryDirectory() as folder:
            seconds["causalprobe"] += timed(model.device, ours, sampler, item, folder)[0]
            expected = pd.read_parquet(Path(folder, "samples"))["prob"].to_numpy()
        samples["causalprobe"] += len(expected)
        vectors = vectors_of(sampler, item)[chosen]
        for name, method in methods.items():
            spent, prob = timed(model.device, rival, method, best[name], sampler, item, vectors)
            np.testing.assert_allclose(prob, expected[chosen], atol=2e-2 if on_gpu else 1e-4)
            seconds[name] += spent
            samples[name] += len(prob)
            differences[name] = max(differences[name], np.abs(prob - expected[chosen]).max())
    rates = {name: samples[name] / seconds[name] for name in seconds}
    for name, rate in rates.items():
        yield {
            "model": case.name,
            "pieces": case.tokens,
            "method": name,
            "batch": best.get(name),
            "samples": samples[name],
            "per_second": rate,
            "largest_difference": differences[name],
            "times_slower": rates["causalprobe"] / rate,
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="by default both")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    for key in options.models or CASES:
        with torch.no_grad(), single_threaded():
            results = pd.DataFrame(race(CASES[key], options.device))
        print(results.to_string(index=False), flush=True)
        write_csv(REPORTS / "benchmark" / f"{key}-{options.device.split(':')[0]}.csv", results)
