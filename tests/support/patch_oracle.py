"""Activation patching one sentence at a time, with plain hooks on the unmodified model."""

import re

import torch
import transformers
from oracle import unmodified, unmodified_decoder
from tiny import LEFT_TO_RIGHT

_BERT = ("encoder.layer", "attention.output.dense", "output.dense")
_LLAMA = ("layers", "self_attn.o_proj", "mlp.down_proj")
# The blocks, and within one the last matrix of attention and of the MLP.
PATHS = {
    "bert": _BERT,
    "roberta": _BERT,
    "electra": _BERT,
    "distilbert": ("transformer.layer", "attention.out_lin", "ffn.lin2"),
    "modernbert": ("layers", "attn.Wo", "mlp.Wo"),
    "gpt2": ("h", "attn.c_proj", "mlp.c_proj"),
    "gpt_neox": ("layers", "attention.dense", "mlp.dense_4h_to_h"),
    "llama": _LLAMA,
    "gemma2": _LLAMA,
    "opt": ("decoder.layers", "self_attn.out_proj", "fc2"),
}


class Oracle:
    def __init__(self, name):
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self.family = transformers.AutoConfig.from_pretrained(name).model_type
        self.causal = self.family in LEFT_TO_RIGHT
        self.model = (unmodified_decoder if self.causal else unmodified)(name)

    def _ids(self, text):
        ids, start = (
            self.tokenizer(text, add_special_tokens=False)["input_ids"],
            self.tokenizer.bos_token_id,
        )
        return [self.tokenizer.cls_token_id if not self.causal else start, *ids]

    def sentence(self, text, side):
        """The ids, each region's last position and the answer's id, by counting what precedes."""
        written, last = "", {}
        for plain, name, words in re.findall(r"([^{]*)(?:\{(\w+): ([^}]*)\})?", text):
            written += plain + words.split("|")[-side]
            if name:
                last[name] = len(self._ids(written)) - 1
        ids, at = self._ids(written), last["answer"]
        if self.causal:
            return ids[:at], last | {"answer": at - 1}, ids[at]
        masked = [*ids[:at], self.tokenizer.mask_token_id, *ids[at + 1 :]]
        return [*masked, self.tokenizer.sep_token_id], last, ids[at]

    def _hook(self, component, layer, visit):
        blocks, attention, mlp = PATHS[self.family]
        blocks = self.model.base_model.get_submodule(blocks)
        if component == "residual" and layer == 0:
            return blocks[0].register_forward_pre_hook(lambda _m, inputs: visit(inputs[0]))
        module = blocks[layer - 1]
        if component != "residual":
            module = module.get_submodule(attention if component in ("attention", "heads") else mlp)
        if component in ("heads", "neurons"):
            return module.register_forward_pre_hook(lambda _m, inputs: visit(inputs[0]))
        return module.register_forward_hook(
            lambda _m, _i, output: visit(output[0] if isinstance(output, tuple) else output)
        )

    def _logits(self, ids):
        return self.model(input_ids=torch.tensor([ids]), use_cache=False).logits[0]

    @torch.no_grad()
    def activation(self, text, side, component, layer, region):
        ids, last, _ = self.sentence(text, side)
        seen = []
        with self._hook(component, layer, lambda x: seen.append(x.view(len(ids), -1).clone())):
            self._logits(ids)
        return seen[0][last[region]]

    @torch.no_grad()
    def effect(self, text, component, layer, region, index=None, change=lambda own, donors: donors):
        """The rise of the log-odds when the base's activation becomes `change` of both."""
        ids, last, own = self.sentence(text, 0)
        other = self.sentence(text, 1)[2]
        donors = self.activation(text, 1, component, layer, region)
        size = len(donors) // self.model.config.num_attention_heads if component == "heads" else 1
        units = slice(None) if index is None else slice(index * size, (index + 1) * size)

        def put(x):
            vector = x.view(len(ids), -1)[last[region]]
            vector[units] = change(vector.clone(), donors)[units]

        clean = self._logits(ids)
        with self._hook(component, layer, put):
            rise = (self._logits(ids) - clean)[last["answer"]]
        return float(rise[other] - rise[own])
