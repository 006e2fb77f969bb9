"""A full layer × region map: `patch`, a batched forward hook, nnsight and pyvene.

    uv run --group analyses python analyses/patch_benchmark.py [bert] [gpt2]

All have one thread, are timed by the process's CPU time, take turns, and must agree. A rival runs
each layer as one batch of every item and region, with the donors' activations handed over ready,
so its clean passes are not counted. Its passes all cost the same, so it runs only some layers.
"""

import sys
import tempfile
import time
import warnings
from collections import Counter
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import nnsight
import numpy as np
import pandas as pd
import pyvene
import torch
from inputs import REPORTS

import causalprobe as cp
from causalprobe.engine.compute import single_threaded
from causalprobe.files.destination import Destination
from causalprobe.files.results import write_csv
from causalprobe.patching.design import PatchDesign
from causalprobe.patching.sampling import sample_patches
from causalprobe.prompts.donors import choose_items
from causalprobe.prompts.tasks import task_pairs

ITEMS, TURNS = 8, ((2,), (6,), (10,))  # the layers that the rivals run in each turn
REGIONS = ("subject", "distractor", "answer")


@dataclass(frozen=True)
class Case:
    name: str
    blocks: str
    options: dict  # of a rival's pass


CASES = {
    "bert": Case("bert-base-cased", "bert.encoder.layer", {}),
    "gpt2": Case("gpt2", "transformer.h", {"logits_to_keep": 1, "use_cache": False}),
}


def timed(work, *arguments):
    start = time.process_time()
    result = work(*arguments)
    return time.process_time() - start, result


def of_one_length(model):
    """Items of the task's commonest length, so that no rival has to pad."""
    pairs = task_pairs("subject-number", 0, causal=model.causal)
    items, _ = choose_items(pairs, 120, model, REGIONS, "last")
    shapes = [tuple(len(p.ids) for p in (i.exchanges[0].base, i.exchanges[0].donor)) for i in items]
    commonest = Counter(shapes).most_common(1)[0][0]
    return [item for item, shape in zip(items, shapes, strict=True) if shape == commonest][:ITEMS]


def ours(model, items):
    """Tokenising, clean passes, patches, Parquet and fsync."""
    unset = dict.fromkeys(("task", "items", "rank", "neurons", "probes", "treebank"))
    empty = dict.fromkeys(("layers", "regions", "methods", "given", "clusters"), ())
    how = {"pieces": "last", "component": "residual", "mode": "swap", "seed": 0}
    design = PatchDesign(rows=[item.pair for item in items], **unset, **empty, **how)
    with tempfile.TemporaryDirectory() as folder:
        sample_patches(Destination(Path(folder)), design, model, None, "cpu")
        return cp.Run(folder).samples().set_index(["layer", "item", "region"])["patched"]


def rivals(case):
    """Each gives the logits with `vectors` (n, W) at `positions` (n,) of a layer."""
    warnings.filterwarnings("ignore", "Module .* has a submodule named 'output'")
    plain, for_nnsight, for_pyvene = (cp.load_model(case.name).encoder.model for _ in range(3))
    wrapped = nnsight.NNsight(for_nnsight)
    pyvene.type_to_dimension_mapping.setdefault(type(for_pyvene), {})  # it has no entry for BERT

    def hook(ids, layer, positions, vectors):
        def put(_module, _inputs, output):
            output[range(len(ids)), positions] = vectors

        with plain.get_submodule(case.blocks)[layer - 1].register_forward_hook(put):
            return plain(input_ids=ids, **case.options).logits

    def traced(ids, layer, positions, vectors):
        block = wrapped.get(f"{case.blocks}.{layer - 1}")
        with wrapped.trace(input_ids=ids, **case.options):
            block.output[torch.arange(len(ids)), positions] = vectors
            logits = wrapped.output.logits.save()
        return logits

    def intervened(ids, layer, positions, vectors):
        site = {"component": f"{case.blocks}[{layer - 1}].output"}
        site |= {"intervention_type": pyvene.VanillaIntervention}
        _, output = pyvene.IntervenableModel(site, model=for_pyvene)(
            {"input_ids": ids, **case.options},
            source_representations=vectors[:, None],
            unit_locations={"sources->base": (None, [positions[:, None].tolist()])},
        )
        return output.logits

    return plain, {"forward hook": hook, "nnsight": traced, "pyvene": intervened}


def race(case):
    model = cp.load_model(case.name, device="cpu")
    items, (plain, methods) = of_one_length(model), rivals(case)
    cases = list(product(items, REGIONS))
    bases, donors = zip(
        *((i.exchanges[0].base, i.exchanges[0].donor) for i, _ in cases), strict=True
    )
    ids, rows = torch.tensor([base.ids for base in bases]), range(len(cases))
    own, given = (
        torch.tensor([p.regions[region][-1] for p, (_, region) in zip(side, cases, strict=True)])
        for side in (bases, donors)
    )
    donor_ids = torch.tensor([donor.ids for donor in donors[:: len(REGIONS)]])
    states = plain.base_model(input_ids=donor_ids, output_hidden_states=True).hidden_states
    readouts = [-1 if model.causal else base.readout for base in bases]
    first, second = zip(*(base.answers for base in bases), strict=True)
    for method in methods.values():  # to warm up
        method(ids[:2], 1, own[:2], states[1][0, :2])
    seconds, patches, differences = Counter(), Counter(), Counter()
    for layers in TURNS:
        spent, expected = timed(ours, model, items)
        seconds["causalprobe"] += spent
        patches["causalprobe"] += len(expected)
        for layer, (name, method) in product(layers, methods.items()):
            vectors = states[layer].repeat_interleave(len(REGIONS), 0)[rows, given]
            spent, logits = timed(method, ids, layer, own, vectors)
            log_odds = logits[rows, readouts, second] - logits[rows, readouts, first]
            wanted = [expected[layer, item.pair.text, region] for item, region in cases]
            np.testing.assert_allclose(log_odds, wanted, atol=1e-3)
            seconds[name] += spent
            patches[name] += len(cases)
            differences[name] = max(differences[name], np.abs(log_odds.numpy() - wanted).max())
    rates = {name: patches[name] / seconds[name] for name in seconds}
    for name, rate in rates.items():
        yield {
            "model": case.name,
            "pieces": ids.shape[1],
            "method": name,
            "patches": patches[name],
            "per_second": rate,
            "largest_difference": differences[name],
            "times_slower": rates["causalprobe"] / rate,
        }


if __name__ == "__main__":
    for key in sys.argv[1:] or CASES:
        with torch.no_grad(), single_threaded():
            results = pd.DataFrame(race(CASES[key]))
        print(results.to_string(index=False), flush=True)
        write_csv(REPORTS / "patch" / f"benchmark-{key}.csv", results)
