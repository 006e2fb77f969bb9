"""What the engine promises besides right numbers: its rungs, its batches, and a model left alone."""

import copy
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from dispatches import Dispatches
from families import CAUSAL, HEADS, LAYERS, VOCABULARY, WIDTH, build, network_of
from plain_hooks import PlainHooks

from causalprobe.engine import attention, rungs
from causalprobe.engine.core import Engine
from causalprobe.engine.passes import (
    Activations,
    Add,
    Logits,
    LogProbs,
    Passes,
    ProjectOut,
    Replace,
    every_token,
)
from causalprobe.engine.sites import Site
from causalprobe.errors import InputError
from causalprobe.subspaces.subspace import Subspace

STREAM, TOKENS = Site("resid", 0), [7, 3, 90]


def prompts(count, length):
    return np.random.default_rng(0).integers(5, VOCABULARY, (count, length)).tolist()


def steered(count, length=12, each=1):
    """`each` vectors for each of `count` prompts."""
    passes = np.arange(count * each)
    vectors = torch.randn(len(passes), WIDTH, generator=torch.Generator().manual_seed(0))
    return Passes(
        prompts(count, length),
        prompt=passes // each,
        edits=[Add(STREAM, passes, 4, vectors)],
        reads=[Logits(passes, -1, TOKENS)],
    )


@torch.no_grad()
def by_hooks(network, passes):
    oracle, rows = PlainHooks(network), []
    for prompt, vector in zip(passes.prompt, passes.edits[0].values, strict=True):
        change = "resid", 0, lambda x, v=vector: x.index_add(0, torch.tensor([4]), v[None])
        rows.append(oracle(passes.prompts[prompt], [change]).logits[0, -1, TOKENS])
    return torch.stack(rows)


def close(a, b):
    torch.testing.assert_close(a, b, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "name", ["embed", "L9.resid", "L0.attn", "L11.mlp", "L9N123", "L9H6", "L9H6.q", "L0H0.v"]
)
def test_a_site_is_written_as_it_is_read(name):
    assert str(Site.parse(name)) == name


def test_sites_count_blocks_from_0_and_layers_from_1():
    assert Site.parse("L9H6.k") == Site("k", 9, 6) and Site.parse("L9H6").layer == 10
    assert Site.parse("embed").layer == 0
    with pytest.raises(InputError, match="is not a site"):
        Site.parse("9.6")


def test_a_rung_that_is_right_only_for_short_prompts_is_left_for_long_ones():
    """Its rotation changes once a prompt passes 32 tokens, so such prompts cannot share a batch."""
    factors = {"short_factor": [1.0] * 4, "long_factor": [8.0] * 4, "factor": 2.5}
    rotation = {"rope_type": "longrope", "rope_theta": 100.0, **factors}
    network = build("phi3", rope_parameters=rotation, original_max_position_embeddings=32)
    engine = Engine(network, causal=True)
    assert (engine.rung(12), engine.rung(40)) == ("branches", "replay")
    for passes in (steered(2, 12), steered(2, 40)):
        close(engine.run(passes)[0], by_hooks(network, passes))


@pytest.mark.parametrize(
    ("broken", "method", "rung"),
    [(attention, "_gather", "replay"), (rungs.Shell, "embed", "hooks")],
)
def test_a_rung_that_goes_slightly_wrong_is_not_taken(broken, method, rung, monkeypatch):
    right = getattr(broken, method)
    monkeypatch.setattr(broken, method, lambda *inputs: 1.01 * right(*inputs))
    assert Engine(network_of("gpt2"), causal=True).rung(12) == rung


def test_a_users_own_hooks_are_kept_whatever_rung_they_need():
    network, passes = build("gpt2"), steered(3)
    before = by_hooks(network, passes)
    network.transformer.h[1].register_forward_hook(lambda _m, _i, x: x + x.roll(1, dims=-1))
    assert Engine(network, causal=True).rung(12) == "branches"
    close(Engine(network, causal=True).run(passes)[0], by_hooks(network, passes))
    network.transformer.h[1].mlp.register_forward_hook(lambda _m, _i, x: x.cumsum(1))
    assert Engine(network, causal=True).rung(12) == "replay"
    close(Engine(network, causal=True).run(passes)[0], by_hooks(network, passes))
    assert (by_hooks(network, passes) - before).abs().max() > 0.01


def test_a_model_that_no_fast_rung_fits_gives_right_results():
    """Its blocks hand each other more than the stream."""
    network, passes = build("deberta-v2", conv_kernel_size=3), steered(3)
    engine = Engine(network, causal=False)
    assert engine.rung(12) == "hooks"
    passes = Passes(
        passes.prompts, edits=[ProjectOut(Site("head", 1, 2), 0, 4)], reads=passes.reads
    )
    mask = torch.ones(12, HEADS, WIDTH // HEADS).index_put(
        (torch.tensor(4), torch.tensor(2)), torch.tensor(0.0)
    )
    expected = PlainHooks(network)(passes.prompts[0], [("head", 1, lambda x: x * mask.flatten(1))])
    close(engine.run(passes)[0][0], expected.logits[0, -1, TOKENS].detach())


def state_of(network):
    modules = [
        (
            name,
            x.training,
            {key: copy.copy(value) for key, value in vars(x).items() if "hook" in key},
            list(vars(x)),
        )
        for name, x in network.named_modules()
    ]
    weights = [(x.requires_grad, x.grad, x.dtype, x.sum().item()) for x in network.parameters()]
    return modules, weights, network.config.to_dict(), network.config._attn_implementation


@pytest.mark.parametrize("family", ["gpt2", "mistral", "albert"])
def test_a_model_is_left_as_it_was_even_in_the_middle_of_a_pass(family):
    network, passes = build(family).to(torch.bfloat16).train(), steered(2)
    before = state_of(network)

    def interrupt(_logits, _entries):
        assert state_of(network) == before
        raise KeyboardInterrupt

    engine = Engine(network, causal=family in CAUSAL)
    passes.edits[0].values.requires_grad_()
    (first,) = engine.run(passes)
    first.sum().backward()
    with pytest.raises(KeyboardInterrupt):
        engine.run(
            Passes(passes.prompts, edits=passes.edits, reads=[Logits(0, 0, reduce=interrupt)])
        )
    assert state_of(network) == before and passes.edits[0].values.grad.any()
    assert torch.equal(engine.run(passes)[0], first)  # with no dropout


@pytest.mark.parametrize("family", ["gpt2", "bloom", "albert"])
def test_threads_share_an_engine(family):
    engine = Engine(network_of(family), causal=family in CAUSAL, batch_tokens=50)
    jobs = [steered(2 + count % 3, 6 + count, each=3) for count in range(12)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(engine.run, jobs))
    close(together, [engine.run(passes) for passes in jobs])


EXHAUSTED = [
    torch.OutOfMemoryError(),
    MemoryError(),
    RuntimeError("DefaultCPUAllocator: can't allocate memory"),
]


@pytest.mark.parametrize("error", EXHAUSTED)
def test_a_batch_that_runs_out_of_memory_is_made_smaller(error, monkeypatch):
    engine, passes = Engine(network_of("gpt2"), causal=True), steered(5, each=8)
    (expected,), run, room = engine.run(passes), rungs.Replay.__call__, 7

    def within_room(rung, batch):
        if len(batch.prompt) > room:
            raise error
        run(rung, batch)

    monkeypatch.setattr(rungs.Replay, "__call__", within_room)
    close(engine.run(passes)[0], expected)
    assert 30 < engine.batch_tokens < 100
    room = 0
    with pytest.raises(InputError, match="a single prompt of 12 tokens"):
        engine.run(passes)
    error = RuntimeError("shapes differ")
    with pytest.raises(RuntimeError, match="shapes differ"):
        engine.run(passes)


@pytest.mark.parametrize(("free", "tokens"), [(2**40, 2**16), (10**7, 1024), (0, 1)])
def test_a_gpus_batch_follows_its_free_memory(free, tokens, monkeypatch):
    engine = Engine(network_of("gpt2"), causal=True)
    engine.device = torch.device("cuda")
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free, 2**40))
    assert engine._tokens_that_fit() == tokens


@pytest.mark.parametrize("family", ["gpt2", "bert", "bloom", "albert"])
def test_no_array_grows_with_the_count_of_passes(family):
    engine, largest = Engine(network_of(family), causal=family in CAUSAL, batch_tokens=200), []
    engine.rung(12)
    for count in (10, 100):
        passes = steered(count, each=4)
        every = LogProbs(np.arange(4 * count), -1, reduce=lambda x, _: x.amax(1))
        with Dispatches() as seen:
            engine.run(
                Passes(passes.prompts, prompt=passes.prompt, edits=passes.edits, reads=[every])
            )
        largest.append(seen.largest)
    assert largest[1] <= 1.2 * largest[0]


@pytest.mark.parametrize("family", ["gpt2", "mistral", "bert"])
def test_a_batch_never_waits_for_the_device_nor_works_pass_by_pass(family):
    engine, counts = Engine(network_of(family), causal=family in CAUSAL, batch_tokens=2**16), []
    engine.rung(40)
    for each in (2, 20):
        passes = steered(3, 40, each)
        with Dispatches() as seen:
            engine.run(passes)
        assert not seen.waits
        counts.append(seen.count)
    assert counts[0] == counts[1]


def test_a_prompt_may_be_as_long_as_the_model_allows():
    network = build("llama", max_position_embeddings=700)
    engine, passes = Engine(network, causal=True), steered(1, 700)
    close(engine.run(passes)[0], by_hooks(network, passes))
    with pytest.raises(InputError, match="701 tokens, and the model takes at most 700"):
        engine.run(steered(1, 701))
    assert Engine(network_of("roberta"), causal=False).max_tokens == 78


@pytest.mark.parametrize("family", ["gpt2", "bert", "bloom"])
def test_a_pass_resumes_from_a_stream_that_is_given_whole_and_has_gradients(family):
    """As DAS runs it. The prompts' own tokens then no longer matter."""
    network, ids = network_of(family), prompts(2, 9)
    engine, basis = Engine(network, causal=family in CAUSAL), torch.eye(WIDTH, 2).requires_grad_()
    (stream,) = engine.run(Passes(ids, reads=[Activations(STREAM, *every_token(ids))]))
    edits = [
        Replace(STREAM, *every_token(ids), stream),
        ProjectOut(Site("mlp", 1), 1, 3, subspace=Subspace(basis.T, basis)),
    ]
    (logits,) = engine.run(Passes(ids[::-1], edits=edits, reads=[Logits([0, 1], -1, TOKENS)]))
    row = torch.eye(9)[:, 3, None]
    change = "mlp", 1, lambda x: x - row * (x @ basis @ basis.T)
    expected = PlainHooks(network)(ids[1], [change]).logits[0, -1, TOKENS]
    close(logits[1], expected)
    close(*(torch.autograd.grad(x.sum(), basis) for x in (logits[1], expected)))


def test_heads_take_their_values_from_a_table_at_every_position():
    """As a circuit is ablated: all heads but one get the donor's activations."""
    network, (base, donor) = network_of("llama"), prompts(2, 6)
    engine, site = Engine(network, causal=True), Site("head", 1)
    (heads,) = engine.run(Passes([donor], reads=[Activations(site, 0, range(6))]))
    positions, units = np.arange(6)[:, None], np.array([0, 1, 3])
    table, rows = heads.view(6 * HEADS, -1), positions * HEADS + units
    edit = Replace(site, 0, positions, table, units=units, rows=rows)
    (logits,) = engine.run(Passes([base], edits=[edit], reads=[Logits(0, -1)]))
    is_kept = torch.arange(WIDTH) // (WIDTH // HEADS) == 2
    expected = PlainHooks(network)(base, [("head", 1, lambda x: x.where(is_kept, heads))])
    close(logits, expected.logits[0, -1].detach())


@pytest.mark.parametrize("large", [VOCABULARY, VOCABULARY // 2])
def test_a_pass_that_overflows_spoils_no_other(large, monkeypatch):
    """A vocabulary of over `large` tokens gets its logits in another way."""
    monkeypatch.setattr("causalprobe.engine.matrices.WIDENED_ROWS", large)
    ids = [*prompts(1, 12), *prompts(1, 7)]
    vectors = torch.tensor([torch.nan, 1, 1])[:, None] * torch.arange(WIDTH)
    edit, read = Add(STREAM, range(3), [2, 5, 1], vectors), Logits(range(3), -1)
    passes = Passes(ids, prompt=[1, 0, 1], edits=[edit], reads=[read])
    for family in ("gpt2", "bert"):
        (logits,) = Engine(network_of(family), causal=family in CAUSAL).run(passes)
        assert logits.isfinite().all(1).tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("family", "edit", "error", "message"),
    [
        ("gpt2", ProjectOut(Site("mlp", LAYERS), 0, 0), InputError, "its blocks are 0 to 2"),
        ("gpt2", ProjectOut(Site("head", 0, HEADS), 0, 0), InputError, "has no L0H4"),
        ("gpt2", ProjectOut(Site("head", 0), 0, 0, units=[0, HEADS]), InputError, "has no L0H4"),
        ("mixtral", ProjectOut(Site("neuron", 0, 1), 0, 0), InputError, "holds the MLP's neurons"),
        ("bloom", ProjectOut(Site("q", 0, 1), 0, 0), InputError, "holds the heads' queries"),
        ("gpt2", ProjectOut(STREAM, 0, 12), IndexError, "outside its prompt"),
        ("gpt2", ProjectOut(STREAM, 1, 0), IndexError, "A pass"),
        ("gpt2", ProjectOut(STREAM, 0, [3, -9]), ValueError, "the same place twice"),
        ("gpt2", Add(STREAM, 0, 0, torch.ones(1)), ValueError, "vectors of 32 numbers"),
    ],
)
def test_an_edit_that_cannot_be_made_is_refused(family, edit, error, message):
    engine = Engine(network_of(family), causal=True)
    with pytest.raises(error, match=message):
        engine.run(Passes(prompts(1, 12), edits=[edit], reads=[Logits(0, -1)]))


@pytest.mark.parametrize("family", ["gpt2", "llama", "mixtral", "gemma2", "bert", "bloom"])
def test_half_precision_errs_about_as_little_as_the_model_itself(family):
    halved, passes = build(family).to(torch.bfloat16), steered(20)
    exact = by_hooks(copy.deepcopy(halved).float(), passes)
    engine = Engine(halved, causal=family in CAUSAL)
    assert engine.rung(12) == ("replay" if family == "bloom" else "branches")
    error = (engine.run(passes)[0] - exact).square().mean()
    halved_edit = Add(STREAM, 0, 0, passes.edits[0].values.bfloat16())
    own = by_hooks(
        halved, Passes(passes.prompts, prompt=passes.prompt, edits=[halved_edit], reads=[])
    )
    assert 0 < error < 1.5 * (own - exact).square().mean()


@pytest.mark.parametrize("family", ["gpt2", "bert", "bloom"])
def test_a_prompt_whose_passes_fill_many_batches_goes_up_to_their_edit_once(family):
    network, passes, calls = build(family), steered(2, each=30), []
    PlainHooks(network).blocks[0].register_forward_hook(lambda *_: calls.append(None))
    engine = Engine(network, causal=family in CAUSAL, batch_tokens=40)
    engine.rung(12)
    calls.clear()
    (logits,) = engine.run(passes)
    assert 2 <= len(calls) <= 3  # one batch may hold both prompts
    close(logits, by_hooks(network, passes))


@pytest.mark.parametrize("family", ["gpt2", "bert"])
@torch.no_grad()
def test_many_passes_that_join_at_the_last_block(family):
    network, passes = network_of(family), steered(1, each=9)
    vectors, oracle = passes.edits[0].values, PlainHooks(network)
    edits = [Add(Site("resid", LAYERS - 2), range(9), 4, vectors)]
    (logits,) = Engine(network, causal=family in CAUSAL).run(replace(passes, edits=edits))
    for vector, own in zip(vectors, logits, strict=True):
        change = "resid", LAYERS - 2, lambda x, v=vector: x + torch.eye(12)[:, 4, None] * v
        close(own, oracle(passes.prompts[0], [change]).logits[0, -1, TOKENS])
