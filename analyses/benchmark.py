"""Samples a second: causalprobe end to end, a batched forward hook, and nnsight.

    uv run --group analyses python analyses/benchmark.py [--device cuda] [--every N]

All three run the `paper` preset's grid on the same items, after a check that they agree.
"""

import argparse
import tempfile
import time
import warnings
from dataclasses import replace
from itertools import islice
from pathlib import Path

import nnsight
import numpy as np
import pandas as pd
import torch
from inputs import REPORTS

from causalprobe.files.results import write_csv
from causalprobe.models.loading import load_model
from causalprobe.sampling.local import compute_shards
from causalprobe.sampling.plan import Plan, make_grid
from causalprobe.sampling.sampler import Sampler, clean_pass
from causalprobe.settings import Design
from causalprobe.stimuli.items import candidate_frames
from causalprobe.store.layout import RunWriter
from causalprobe.subspaces.probes.catalog import find_probes

LAYER, PIECES = 7, 11
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device", default="cpu")
parser.add_argument("--every", type=int, default=1, help="time the rivals on every N-th sample")
options = parser.parse_args()
torch.set_grad_enabled(False)

model = load_model("bert-base-cased", device=options.device)
on_gpu = model.device.type == "cuda"
design = Design(preset="paper", items=64 if on_gpu else 8).resolved()
probes = find_probes(model, {LAYER: None}, None)[LAYER]
plan = Plan.of(design, make_grid(design, ()), candidate_frames(design), model, probes)
calibration = plan.calibrate()
job = plan.job(calibration.weights, calibration.scales)
fitting = (item for item in plan.items if len(item.sentence.ids) == PIECES)
items = list(islice(fitting, 64 if on_gpu else model.threads))
full = load_model("bert-base-cased", device=options.device).encoder.model.to(
    getattr(torch, model.precision)
)
warnings.filterwarnings("ignore", "Module .* has a submodule named 'output'")
wrapped = nnsight.NNsight(full)


def timed(work):
    start = time.perf_counter()
    result = work()
    if on_gpu:
        torch.cuda.synchronize()
    return time.perf_counter() - start, result


def ours(job):
    """Geometry, forward passes, metrics, decoding, Parquet and fsync; the table is read after."""
    with tempfile.TemporaryDirectory() as folder:
        writer = RunWriter(Path(folder), {})
        shards = compute_shards(
            Sampler(model, job), dict(enumerate([i] for i in items)), lambda _: None
        )
        seconds, _ = timed(lambda: [writer.write_shard(*shard) for shard in shards])
        return seconds, pd.read_parquet(Path(folder) / "samples")


def hook(ids, position, vectors):
    def put(_module, _inputs, output):
        output[:, position] = vectors

    with full.bert.encoder.layer[LAYER - 1].register_forward_hook(put):
        return full(input_ids=ids).logits


def traced(ids, position, vectors):
    with wrapped.trace(input_ids=ids):
        wrapped.bert.encoder.layer[LAYER - 1].output[:, position] = vectors
        logits = wrapped.output.logits.save()
    return logits


def rival(method, batch, rows):
    """`prob` for each item's `rows`. The vectors are handed over ready, which favours the rival."""
    probs = []
    for item, vectors in zip(items, all_vectors, strict=True):
        ids = torch.tensor([item.sentence.ids], device=model.device)
        for part in vectors[rows].split(batch):
            logits = method(ids.expand(len(part), -1), item.sentence.distractor, part)
            chosen = logits[:, item.sentence.verb, job.scorer.tokens].float()
            probs.append(job.scorer(chosen, item.plural, item.verb_ids)["prob"])
    return torch.cat(probs).cpu().numpy()


def product_rate():
    """The best GFLOP/s of a large square product, through torch or NumPy."""
    size = 8192 if on_gpu else 3072
    x = torch.randn(size, size, device=model.device, dtype=getattr(torch, model.precision))
    y = x.clone()
    products = [lambda: x @ y] + ([] if on_gpu else [lambda: x.numpy() @ y.numpy()])
    return max(2 * size**3 / timed(product)[0] / 1e9 for product in products for _ in range(6))


def flops_per_sample():
    """Matrix products that the fast path does for one sample."""
    w, inner, blocks = model.width, full.config.intermediate_size, model.layers - LAYER
    block = 4 * w * w + 2 * w * inner
    first = PIECES * (block - 3 * w * w) + 3 * w * w
    if not on_gpu:
        mixing = PIECES * (PIECES + 1) * full.config.num_attention_heads * (w + inner)
        first = PIECES * w * inner + 4 * w * w + 2 * w * inner + mixing
    return 2 * (first + (blocks - 2) * PIECES * block + block + w * w + w * len(job.scorer.tokens))


all_vectors = []
for item, (_, clean) in zip(items, clean_pass(model, items, LAYER), strict=True):
    moves = Sampler(model, job).moves(item, clean)
    vectors = [m.vectors(clean.d) for m in moves if not m.swaps_subject]
    all_vectors.append(torch.cat(vectors).to(full.dtype))

peak = product_rate()
small = replace(job, grid=replace(job.grid, radii=16 if on_gpu else 4, draws=16 if on_gpu else 4))
trials = {}
for pieces in (2**14, 2**15, 2**16) if on_gpu else (1024, 1536, 2048):
    model.batch_pieces = pieces
    trials[pieces] = ours(small)[0]
model.batch_pieces = min(trials, key=trials.get)
seconds, table = ours(job)
rate = len(table) / seconds
rows = [("causalprobe", model.batch_pieces // PIECES, len(table), rate, 0.0)]
expected = table.query("intervention != 'swap-subject'")["prob"].to_numpy().reshape(len(items), -1)

sizes = (256, 1024, 4096) if on_gpu else (16, 32, 64, 128, 256)
for name, method in (("forward hook", hook), ("nnsight", traced)):
    few = slice(0, None, 601)
    np.testing.assert_allclose(
        rival(method, 8, few), expected[:, few].ravel(), atol=2e-2 if on_gpu else 1e-4
    )
    trials = {b: timed(lambda b=b, m=method: rival(m, b, slice(sizes[-1])))[0] for b in sizes}
    best, chosen = min(trials, key=trials.get), slice(0, None, options.every)
    seconds, prob = timed(lambda b=best, m=method, c=chosen: rival(m, b, c))
    rows.append(
        (
            name,
            best,
            len(prob),
            len(prob) / seconds,
            np.abs(prob - expected[:, chosen].ravel()).max(),
        )
    )

results = pd.DataFrame(
    rows, columns=["method", "batch", "samples", "per_second", "largest_difference"]
)
results["times_slower"] = rate / results["per_second"]
results["machine_gflops"] = peak
results.loc[0, "share_of_machine"] = rate * flops_per_sample() / 1e9 / peak
print(results.to_string(index=False))
write_csv(REPORTS / f"benchmark-{model.device.type}.csv", results)
