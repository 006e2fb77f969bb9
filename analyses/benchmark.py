"""Samples a second: causalprobe, a plain batched hook, TransformerLens and nnsight.

    uv run --with transformer-lens --with nnsight python analyses/benchmark.py [JOB ...]

It takes a GPU if there is one, and then adds an 8B Llama with random weights. causalprobe is timed
from its clean passes to its last shard on disk. A rival runs some of the same passes in full batches,
with their vectors handed over ready, and must give the same results. Times are by the wall clock.
"""

import argparse
import gc
import tempfile
import time
import warnings
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import torch
import transformers
from inputs import REPORTS

import causalprobe as cp
from causalprobe.engine.batch import Entries
from causalprobe.engine.core import Engine
from causalprobe.engine.passes import Logits, LogProbs
from causalprobe.engine.twin import quicken
from causalprobe.files.results import write_csv
from causalprobe.runs.resume import RunWriter

LAYER, BATCHES = 7, 3  # a rival runs so many, at different sites
NAMES = ["Mary", "John", "Tom", "James", "Dan", "Paul", "Anna", "Kate", "Sarah", "Mark", "Lisa"]
LLAMA_8B = {"intermediate_size": 14336, "num_key_value_heads": 8, "vocab_size": 128256}
# The blocks, and within one attention's last matrix.
MODULES = {
    "gpt2": ("transformer.h", "attn.c_proj"),
    "llama": ("model.layers", "self_attn.o_proj"),
    "bert": ("bert.encoder.layer", "attention.output.dense"),
}


def indirect_objects(count):
    """Prompts of 15 tokens, with the start token."""
    texts = [
        f"When {{first: {a}|{b}}} and {{second: {b}|{a}}} went to the {place}, "
        f"{{repeated: {b}|{a}}} gave a drink to {{answer: {a}|{b}}}"
        for place in ("store", "park", "school", "office", "station")
        for a, b in permutations(NAMES, 2)
    ]
    return pd.DataFrame({"text": texts[:count]})


def layer_map(model, folder, scale):
    cp.patch(indirect_objects(24 * scale), folder, model=model)


def heads(model, folder, scale):
    cp.patch(indirect_objects(24 * scale), folder, model=model, component="heads", regions="answer")


def study(model, folder, scale):
    """The `paper` preset's grid, with a random probe of the usual rank."""
    design = cp.Design(preset="paper", templates="varied" if model.causal else "paper", items=scale)
    probe = cp.Probe(np.random.default_rng(0).normal(size=(128, model.width)), LAYER)
    cp.sample(folder, design, model=model, probe=probe)


JOBS = {
    "gpt2-map": ("gpt2", layer_map),
    "gpt2-heads": ("gpt2", heads),
    "gpt2-study": ("gpt2", study),
    "bert-study": ("bert-base-cased", study),
    "bert-default": ("bert-base-cased", lambda model, folder, _: cp.sample(folder, model=model)),
    "llama-map": ("llama", layer_map),
    "llama-heads": ("llama", heads),
}


def timed(work, *arguments):
    start = time.perf_counter()
    result = work(*arguments)
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start, result


def ours(model, tool, scale):
    """The seconds, the samples, and the first few calls of the engine that held edits."""
    seconds, calls, fill, run = [], [], RunWriter.fill, Engine.run

    def recorded(engine, passes):
        results = run(engine, passes)
        if passes.edits and len(calls) < 8:
            calls.append((passes, results))
        return results

    with (
        mock.patch.object(RunWriter, "fill", lambda *given: seconds.append(timed(fill, *given)[0])),
        mock.patch.object(Engine, "run", recorded),
        tempfile.TemporaryDirectory() as folder,
    ):
        tool(model, folder, scale)
        return sum(seconds), cp.Run(folder).manifest["rows"], calls


@dataclass
class Task:
    """Passes of one length, each of which replaces one vector at one site."""

    block: int
    ids: torch.Tensor
    positions: torch.Tensor
    heads: torch.Tensor | None
    vectors: torch.Tensor
    read: Entries
    expected: torch.Tensor

    def put(self, x):
        rows = torch.arange(len(self.ids), device=x.device)
        if self.heads is None:
            x[rows, self.positions] = self.vectors
        else:
            x.view(*x.shape[:2], -1, self.vectors.shape[1])[rows, self.positions, self.heads] = (
                self.vectors
            )

    def result(self, logits):
        read = self.read
        at = logits[:, -1] if logits.shape[1] == 1 else logits[np.arange(len(read)), read.positions]
        chosen = at.gather(1, torch.from_numpy(read.table[read.rows]).to(at.device)).float()
        return chosen if read.of.reduce is None else read.of.reduce(chosen, read.index)


def tasks(model, calls, size):
    """Full batches of `size`, from the passes that causalprobe ran."""
    found = []
    for passes, results in calls:
        edits = [Entries.flat(edit, None) for edit in passes.edits]
        (read, expected), *_ = (
            (Entries.flat(x, None), result)
            for x, result in zip(passes.reads, results, strict=True)
            if isinstance(x, Logits) and not isinstance(x, LogProbs)
        )
        entry_of = np.full(len(passes.prompt), -1)
        entry_of[read.passes] = read.index
        is_simple = (
            np.bincount(np.concatenate([x.passes for x in edits]), minlength=len(entry_of)) == 1
        )
        lengths = np.array([len(ids) for ids in passes.prompts])[passes.prompt]
        is_simple &= (entry_of >= 0) & (lengths == np.sort(lengths)[len(lengths) // 2])
        for edit in edits:
            own = np.flatnonzero(is_simple[edit.passes])
            if len(own) and edit.site.kind != "final" and edit.site.block >= 0:
                edit = edit[own[np.linspace(0, len(own) - 1, size).astype(int)]]
                flat = expected.flatten(0, len(read.shape) - 1)
                found.append((passes, edit, read[entry_of[edit.passes]], flat))
    for index in np.linspace(0, len(found) - 1, BATCHES).astype(int):
        passes, edit, read, expected = found[index]
        ids = [passes.prompts[passes.prompt[number]] for number in edit.passes]
        ids, positions = (torch.tensor(x, device=model.device) for x in (ids, edit.positions))
        units = None if edit.units is None else torch.tensor(edit.units, device=model.device)
        vectors = edit.table[edit.rows].to(getattr(torch, model.precision))
        yield Task(edit.site.block, ids, positions, units, vectors, read, expected[read.index])


def module_name(network, task):
    blocks, matrix = MODULES[network.config.model_type]
    return f"{blocks}.{task.block}" + ("" if task.heads is None else f".{matrix}")


def plain_hook(network, options):
    def run(task):
        module = network.get_submodule(module_name(network, task))
        if task.heads is None:
            hook = module.register_forward_hook(lambda _m, _inputs, output: task.put(output))
        else:
            hook = module.register_forward_pre_hook(lambda _m, inputs: task.put(inputs[0]))
        with hook:
            return network(input_ids=task.ids, **options).logits

    return run


def quick_hook(network, options):
    """With causalprobe's matrix products, to show how much of its gain they are on a CPU."""
    quicken(network)
    return plain_hook(network, options)


def transformer_lens(network, options):
    from transformer_lens.model_bridge import TransformerBridge

    bridge = TransformerBridge.boot_transformers(
        network.name_or_path, device=network.device, dtype=network.dtype, model_class=type(network)
    )

    def run(task):
        name = f"blocks.{task.block}." + ("hook_out" if task.heads is None else "attn.hook_z")
        with bridge.hooks([(name, lambda x, hook: task.put(x) or x)]):
            return bridge(task.ids, **options)

    return run


def nnsight(network, options):
    import nnsight

    warnings.filterwarnings("ignore", "Module .* has a submodule named 'output'")
    wrapped = nnsight.NNsight(network)

    def run(task):
        module = wrapped.get(module_name(network, task))
        with wrapped.trace(input_ids=task.ids, **options):
            task.put(module.output if task.heads is None else module.input)
            logits = wrapped.output.logits.save()
        return logits

    return run


RIVALS = {rival.__name__: rival for rival in (plain_hook, quick_hook, transformer_lens, nnsight)}


@torch.no_grad()
def theirs(rival, model, calls, sizes):
    """At the best of the batch `sizes`: the seconds, the samples, and the largest difference."""
    auto = transformers.AutoModelForCausalLM if model.causal else transformers.AutoModelForMaskedLM
    network = auto.from_pretrained(model.name, dtype=model.precision).to(model.device)
    run = rival(network, {"logits_to_keep": 1, "use_cache": False} if model.causal else {})
    trials = []
    for size in sizes:
        own = list(tasks(model, calls, size))
        run(next(tasks(model, calls, size if model.device.type == "cuda" else 2)))  # to warm up
        seconds, results = timed(lambda own=own: [task.result(run(task)) for task in own])
        difference = max(
            (x - task.expected).abs().max() for x, task in zip(results, own, strict=True)
        )
        trials.append((seconds, size * len(own), difference.item()))
    if (worst := max(x[2] for x in trials)) > (1e-2 if model.precision == "float32" else 2):
        raise SystemExit(f"{rival.__name__} and causalprobe differ by {worst:.2g}.")
    return min(trials, key=lambda trial: trial[0] / trial[1])


@contextmanager
def checkpoint(name):
    if name != "llama":
        yield name
        return
    with tempfile.TemporaryDirectory() as folder:
        config = transformers.LlamaConfig(**LLAMA_8B)
        with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
            transformers.AutoModelForCausalLM.from_config(
                config, dtype=torch.float16
            ).save_pretrained(folder)
        transformers.AutoTokenizer.from_pretrained("openai-community/gpt2").save_pretrained(folder)
        yield folder


def race(job, rivals, device):
    name, tool = JOBS[job]
    with checkpoint(name) as source:
        loading, model = timed(lambda: cp.load_model(source, device=device))
        on_gpu = model.device.type == "cuda"
        model.engine.rung(32)  # its self-check is part of starting, and not of the rate
        scale = 1 if not on_gpu else 4 if name == "llama" else 20
        for _ in range(1 + on_gpu):  # a GPU needs warming up
            seconds, samples, calls = ours(model, tool, scale)
        trials = {"causalprobe": (seconds, samples, 0.0)}
        for rival in (x for x in rivals if not (on_gpu and x == "quick_hook")):
            gc.collect()
            trials[rival] = theirs(
                RIVALS[rival], model, calls, (256, 1024) if on_gpu else (32, 128)
            )
    for method, (spent, count, difference) in trials.items():
        yield {
            "job": job,
            "device": torch.cuda.get_device_name()
            if on_gpu
            else f"{torch.get_num_threads()} cores",
            "tokens": next(tasks(model, calls, 1)).ids.shape[1],
            "method": method,
            "samples": count,
            "seconds": spent,
            "per_second": count / spent,
            "times_slower": (samples / seconds) / (count / spent),
            "largest_difference": difference,
            "loading_seconds": loading if method == "causalprobe" else np.nan,
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=", ".join(JOBS))
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--rivals", nargs="*", default=list(RIVALS), choices=RIVALS)
    parser.add_argument("--out", type=Path, default=REPORTS / "benchmark")
    given = parser.parse_args()
    for job in given.jobs or list(JOBS)[: 4 if given.device == "cpu" else None]:
        table = pd.DataFrame(race(job, given.rivals, given.device))
        print(table.to_string(index=False), flush=True)
        write_csv(given.out / f"{job}-{given.device.split(':')[0]}.csv", table)
