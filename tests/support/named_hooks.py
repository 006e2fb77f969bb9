"""Plain hooks by the sites' names, one prompt at a time, on GPT-2's and Llama's own modules."""

import copy
import re
from contextlib import ExitStack

import torch
import transformers


def _ungrouped(model):
    """The same model with a key and a value for each query head, so that a hook can change one alone."""
    config = copy.deepcopy(model.config)
    groups, config.num_key_value_heads = config.num_key_value_heads, config.num_attention_heads
    weights = {
        name: x.unflatten(0, (groups, -1))
        .repeat_interleave(config.num_attention_heads // groups, 0)
        .flatten(0, 1)
        if re.search("[kv]_proj", name)
        else x
        for name, x in model.state_dict().items()
    }
    twin = type(model)(config).eval()
    twin.load_state_dict(weights)
    return twin


class Hooks:
    def __init__(self, name):
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        self.is_gpt2 = model.config.model_type == "gpt2"
        self.model = model if self.is_gpt2 else _ungrouped(model)
        self.blocks = self.model.transformer.h if self.is_gpt2 else self.model.model.layers
        self.size = model.config.hidden_size // model.config.num_attention_heads
        self.heads = [
            f"L{b}H{h}"
            for b in range(len(self.blocks))
            for h in range(model.config.num_attention_heads)
        ]

    def tokens(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False)

    def ids(self, prompt):
        return [self.tokenizer.bos_token_id, *self.tokens(prompt)]

    def _place(self, site):
        """A module, whether the site is its input, and the site's part of the vector."""
        if site == "embed":
            return self.blocks[0], True, slice(None)
        block, kind, unit, part = re.fullmatch(r"L(\d+)(H|N|\.\w+)(\d*)\.?(\w?)", site).groups()
        block = self.blocks[int(block)]
        attention, mlp = (
            (block.attn.c_proj, block.mlp.c_proj)
            if self.is_gpt2
            else (block.self_attn.o_proj, block.mlp.down_proj)
        )
        if kind == "N":
            return mlp, True, slice(int(unit), int(unit) + 1)
        if kind != "H":
            return {".resid": block, ".attn": attention, ".mlp": mlp}[kind], False, slice(None)
        module, start = attention, int(unit) * self.size
        if part and self.is_gpt2:
            module, start = (
                block.attn.c_attn,
                start + "qkv".index(part) * self.model.config.hidden_size,
            )
        elif part:
            module = getattr(block.self_attn, f"{part}_proj")
        return module, not part, slice(start, start + self.size)

    @torch.no_grad()
    def run(self, ids, puts=(), reads=()):
        """`puts` are (site, positions, values). It gives log-probabilities, and each read site's (T, d)."""
        seen = {}

        def hook(stack, site, visit):
            module, is_input, part = self._place(site)

            def call(_module, inputs, output=None):
                x = inputs if is_input else output
                visit((x[0] if isinstance(x, tuple) else x)[0][:, part])

            register = (
                module.register_forward_pre_hook if is_input else module.register_forward_hook
            )
            stack.enter_context(register(call))

        with ExitStack() as stack:
            for site, at, values in puts:
                hook(stack, site, lambda x, at=at, values=values: x.__setitem__(at, values))
            for site in reads:
                hook(stack, site, lambda x, site=site: seen.__setitem__(site, x.clone()))
            return self.model(torch.tensor([ids]), use_cache=False).logits[0].log_softmax(1), seen

    def activations(self, ids, sites, puts=()):
        return self.run(ids, puts, sites)[1]

    def difference(self, ids, answers, wrong, puts=()):
        """log p(any of `answers`) − log p(any of `wrong`). Each answer is text, or one id."""

        def log_p(answer):
            tokens = self.tokens(answer) if isinstance(answer, str) else [answer]
            every = self.run([*ids, *tokens[:-1]], puts)[0]
            return sum(every[len(ids) - 1 + at, token] for at, token in enumerate(tokens))

        right, other = (
            float(torch.stack([*map(log_p, x)]).logsumexp(0)) if x else 0 for x in (answers, wrong)
        )
        return right - other
