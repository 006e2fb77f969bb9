"""Every kind of site and edit, on every family, against plain hooks."""

from functools import partial
from itertools import cycle, product

import numpy as np
import pytest
import torch
from families import CAUSAL, HEADS, LAYERS, MASKED, VOCABULARY, build, network_of
from plain_hooks import PlainHooks
from transformers.models.falcon import modeling_falcon

from causalprobe.engine.core import Engine
from causalprobe.engine.passes import (
    Activations,
    Add,
    Gradients,
    Logits,
    LogProbs,
    Passes,
    ProjectOut,
    Replace,
)
from causalprobe.engine.sites import Site
from causalprobe.subspaces.subspace import Subspace

_LONG = np.random.default_rng(0).integers(5, VOCABULARY, 40).tolist()
# One is longer than the windows, and others part from it, or are its beginning.
PROMPTS = [_LONG, [*_LONG[:20], *_LONG[:15]], _LONG[:7], [*_LONG[:3], *_LONG[30:38]]]
SLOWER = {
    **dict.fromkeys(("bloom", "mamba", "deberta-v2"), "replay"),
    **dict.fromkeys(("albert", "longformer", "squeezebert"), "hooks"),
}
if not hasattr(modeling_falcon, "ALL_ATTENTION_FUNCTIONS"):  # as in transformers 5.2
    SLOWER["falcon"] = "replay"
FAMILIES = [*CAUSAL, *MASKED]


def kinds_of(family):
    if family in ("albert", "squeezebert", "mamba"):
        return ["resid"]
    kinds = ["resid", "attn", "mlp", "head", *["final"] * (family in CAUSAL)]
    kinds += ["neuron"] * (family not in ("mixtral", "qwen3_moe", "gpt_oss"))
    return kinds if family in SLOWER else [*kinds, "q", "k", "v"]


def sites_of(family):
    for kind in kinds_of(family):
        blocks = {"resid": range(-1, LAYERS), "final": [LAYERS - 1]}.get(kind, range(LAYERS))
        unit = {"head": 1, "neuron": 5, "q": 2, "k": 1, "v": 2}.get(kind)
        yield from (Site(kind, block, unit) for block in blocks)


def columns(site, width):
    if site.unit is None:
        return slice(0, width)
    size = 1 if site.kind == "neuron" else width // HEADS
    return slice(site.unit * size, (site.unit + 1) * size)


def random_edit(rng, oracle, site, operation, in_subspace, number, positions):
    """The engine's edit of a pass, and the same as the oracle's change."""
    units = columns(site, oracle.activations(PROMPTS[2], site.kind, site.block).shape[1])
    size = units.stop - units.start
    values = torch.from_numpy(rng.normal(size=(len(positions), size))).float()
    space, projection = None, torch.eye(size)
    if in_subspace and size > 1:  # an oblique one
        read = rng.normal(size=(3, size))
        space = Subspace.of(read, read.T + 0.3 * rng.normal(size=(size, 3)))
        projection = (space.write @ space.read).float()

    def change(x):
        x, old = x.clone(), x[positions, units]
        step = {Replace: values - old, Add: values, ProjectOut: -old}[operation]
        x[positions, units] = old + step @ projection.T
        return x

    given = None if operation is ProjectOut else values
    return operation(site, number, positions, given, subspace=space), (
        site.kind,
        site.block,
        change,
    )


def compare_edits(network, family, engine):
    """A pass for each site, and some with many sites at once, all in one call."""
    oracle, rng, sites = PlainHooks(network), np.random.default_rng(1), list(sites_of(family))
    ways = cycle(product((False, True), (Replace, Add, ProjectOut, Replace, Add)))
    together = [[sites[i] for i in rng.permutation(len(sites))[:6]] for _ in range(4)]
    prompt, edits, reads, expected = [], [], [], []
    for number, own in enumerate([*([site] for site in sites), *together, []]):
        prompt.append(number % len(PROMPTS))
        ids, changes = PROMPTS[prompt[-1]], []
        for site in own:
            in_subspace, operation = next(ways)
            positions = rng.permutation(len(ids) - 1)[:2].tolist()
            positions[1] = len(ids) - 1 if site.layer == LAYERS else positions[1]
            edit, change = random_edit(rng, oracle, site, operation, in_subspace, number, positions)
            edits.append(edit)
            changes.append(change)
        watched, at = sites[rng.integers(len(sites))], [int(rng.integers(len(ids))), -1]
        seen = oracle.activations(ids, watched.kind, watched.block, changes)
        reads += [Logits(number, at, [7, 3, 90]), Activations(watched, number, at)]
        expected += [
            oracle(ids, changes).logits[0, at][:, [7, 3, 90]],
            seen[at, columns(watched, seen.shape[1])],
        ]
    results = engine.run(Passes(PROMPTS, prompt=prompt, edits=edits, reads=reads))
    torch.testing.assert_close(results, expected, atol=1e-4, rtol=0)
    clean = oracle(PROMPTS[0]).logits[0, [reads[0].positions[0], -1]][:, [7, 3, 90]]
    assert not torch.equal(expected[0], clean)


@pytest.mark.parametrize("family", FAMILIES)
@torch.no_grad()
def test_edits_and_reads_equal_plain_hooks(family):
    network = network_of(family)
    engine = Engine(network, causal=family in CAUSAL, batch_tokens=300)
    assert engine.rung(40) == SLOWER.get(family, "branches"), engine.faults
    compare_edits(network, family, engine)


@pytest.mark.parametrize("family", ["gpt2", "gemma2", "gpt_oss", "modernbert", "bloom", "albert"])
@torch.no_grad()
def test_every_tokens_log_probability_and_attention(family):
    network = build(family)
    passes = np.repeat(range(len(PROMPTS)), [len(ids) for ids in PROMPTS])
    positions = np.concatenate([range(len(ids)) for ids in PROMPTS])
    tokens = np.concatenate(PROMPTS)[::-1, None]
    reads = [
        LogProbs(passes, positions, tokens),
        Logits(passes, positions),
        Activations(Site("pattern", 0), passes, positions),
        Activations(Site("pattern", LAYERS - 1, 2), passes, positions),
    ]
    results = Engine(network, causal=family in CAUSAL).run(Passes(PROMPTS, reads=reads))
    outputs = [PlainHooks(network)(ids, output_attentions=True) for ids in PROMPTS]
    logits = torch.cat([x.logits[0] for x in outputs])
    weights = [torch.cat(x.attentions).permute(2, 0, 1, 3) for x in outputs]
    weights = torch.cat([torch.nn.functional.pad(x, (0, 40 - len(x))) for x in weights])
    chosen = logits.log_softmax(1).gather(1, torch.tensor(tokens.copy()))
    expected = [chosen, logits, weights[:, 0], weights[:, -1, 2]]
    torch.testing.assert_close(results, expected, atol=1e-4, rtol=0)


def keep(seen, site, x):
    seen[site] = x.clone()
    return seen[site].clone()


@pytest.mark.parametrize("family", ["gpt2", "mistral", "bert", "bloom", "albert"])
def test_gradients_equal_autograds(family):
    network = network_of(family)
    sites, oracle = list(sites_of(family)), PlainHooks(network)
    passes, positions = np.arange(len(PROMPTS))[:, None], [2, -1]
    difference = Logits(passes, -1, [7, 3], reduce=lambda x, _: x[:, 1] - x[:, 0])
    reads = [difference, *(Gradients(site, passes, positions) for site in sites)]
    _, *slopes = Engine(network, causal=family in CAUSAL).run(Passes(PROMPTS, reads=reads))
    for number, ids in enumerate(PROMPTS):
        seen = {}
        watch = [(x.kind, x.block, partial(keep, seen, x)) for x in sites]
        logits = oracle(ids, watch).logits[0, -1]
        expected = torch.autograd.grad(logits[3] - logits[7], [seen[site] for site in sites])
        for site, slope, own in zip(sites, slopes, expected, strict=True):
            own = own[positions, columns(site, own.shape[1])]
            torch.testing.assert_close(slope[number], own, atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_a_lora_adapter_is_run_with_its_model():
    import peft

    network = build("llama")
    before = network(torch.tensor([_LONG])).logits
    config = peft.LoraConfig(r=2, target_modules="all-linear", init_lora_weights=False)
    adapted = peft.get_peft_model(network, config).eval()
    assert (adapted(torch.tensor([_LONG])).logits - before).abs().max() > 0.1
    engine = Engine(adapted, causal=True)
    assert engine.rung(40) == "branches"
    compare_edits(network, "llama", engine)  # peft puts the adapter into the network itself
