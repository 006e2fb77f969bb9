"""Small randomly initialised models, with tokenizers of each family's kind, and toy treebanks."""

import re

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from causalprobe import Probe
from causalprobe.settings import RESOURCES

WIDTH, LAYERS = 64, 4
_SIZES = {
    "hidden_size": WIDTH,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 2,
    "intermediate_size": 96,
}
_COMMON = """The the that likes like admires admire hates hate loves love next to behind in front of near side
across from by is are laughs laugh smiles smile tall old young short good bad new popular unpopular
brings bring joy people interests interest a A here has have swim dog null élève élèves child children"""


LEFT_TO_RIGHT = {
    "gpt2": {"scale_attn_by_inverse_layer_idx": True},
    "gpt_neox": {},
    "llama": {},
    "qwen2": {"use_sliding_window": True, "sliding_window": 3, "max_window_layers": 2},
    "qwen3": {"head_dim": 24},
    "gemma": {"head_dim": 24},
    "gemma2": {
        "head_dim": 24,
        "sliding_window": 3,
        "query_pre_attn_scalar": 16,
        "attn_logit_softcapping": 2.0,
        "final_logit_softcapping": 3.0,
    },
    "gemma3_text": {
        "head_dim": 24,
        "sliding_window": 3,
        "layer_types": ["sliding_attention", "full_attention"] * 2,
    },
    "opt": {"ffn_dim": 96, "word_embed_proj_dim": WIDTH},
    "bloom": {},
}
_WITH_OWN_START = ("llama", "gemma", "gemma2", "gemma3_text", "opt")


def _words():
    text = (RESOURCES / "lexicon-wide.csv").read_text() + (RESOURCES / "verbs.csv").read_text()[
        :400
    ]
    return sorted({*re.findall(r"[a-z]+", text), *_COMMON.split()})


def _tokenizer(family):
    words = _words()
    special = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]"]
    if family in ("roberta", "xlm-roberta", "modernbert", *LEFT_TO_RIGHT):
        special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    if family in ("roberta", "modernbert", *LEFT_TO_RIGHT):  # a word after a space is another token
        splitter, tokens = (
            pre_tokenizers.ByteLevel(add_prefix_space=False),
            [*words, *(f"Ġ{w}" for w in words)],
        )
    elif family == "xlm-roberta":
        splitter = pre_tokenizers.Sequence(
            [pre_tokenizers.Metaspace(), pre_tokenizers.Punctuation()]
        )
        tokens = [f"▁{w}" for w in words]
    else:
        splitter, tokens = pre_tokenizers.BertPreTokenizer(), words
    vocabulary = {piece: i for i, piece in enumerate([*special, ".", ",", "##s", *tokens])}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token=special[3]))
    if family == "qwen2":  # transformers reads its tokenizer as byte-pair merges, whatever is saved
        whole = [*tokens[len(words) :], "The", "the"]
        merges = {(w[:i], w[i]): None for w in whole for i in range(1, len(w))}
        parts = dict.fromkeys([*vocabulary, *(x for a, b in merges for x in (a, b))])
        tokenizer = Tokenizer(models.BPE({x: i for i, x in enumerate(parts)}, list(merges)))
    tokenizer.pre_tokenizer = splitter
    if family in LEFT_TO_RIGHT:
        if family in _WITH_OWN_START:
            tokenizer.post_processor = processors.TemplateProcessing(
                single="<s> $A", special_tokens=[("<s>", 0)]
            )
        return transformers.PreTrainedTokenizerFast(
            tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", unk_token="<unk>"
        )
    tokenizer.post_processor = processors.TemplateProcessing(
        single=f"{special[0]} $A {special[2]}", special_tokens=[(special[0], 0), (special[2], 2)]
    )
    names = dict(
        zip(
            ("cls_token", "pad_token", "sep_token", "unk_token", "mask_token"), special, strict=True
        )
    )
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **names)


def save_model(folder, family="bert", seed=0, dtype=torch.float32, **config):
    tokenizer = _tokenizer(family)
    options = _SIZES | {
        "vocab_size": len(tokenizer),
        "pad_token_id": 1,
        "max_position_embeddings": 40,
    }
    if family == "distilbert":
        options["hidden_dim"] = options.pop("intermediate_size")
    if family == "modernbert":  # a window shorter than the sentences
        options |= {
            "local_attention": 6,
            "bos_token_id": 0,
            "cls_token_id": 0,
            "eos_token_id": 2,
            "sep_token_id": 2,
        }
    if family == "longformer":  # it pads sentences to a multiple of this
        options["attention_window"] = 8
    if family == "squeezebert":
        options["embedding_size"] = WIDTH
    auto = transformers.AutoModelForMaskedLM
    if family in LEFT_TO_RIGHT:
        auto = transformers.AutoModelForCausalLM
        options |= {"num_attention_heads": 4, "num_key_value_heads": 2}
        options |= {"bos_token_id": 0, "eos_token_id": 2} | LEFT_TO_RIGHT[family]
    torch.manual_seed(seed)
    model = auto.from_config(transformers.AutoConfig.for_model(family, **options | config))
    with torch.no_grad():  # biases and norms too, which would otherwise hide a slip at 0 or 1
        for weight in model.parameters():
            weight.add_(0.12 * torch.randn_like(weight))
    model.to(dtype).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def random_probe(rank=8, layer=1):
    B = np.random.default_rng(0).normal(size=(rank, WIDTH)) / 20
    return Probe(B, layer, tree_distances=True)


def conllu(sentences):
    """Each sentence is a list of (word, head)."""
    return "\n".join(
        "".join(
            f"{i}\t{word}\t_\t{'PUNCT' if word == '.' else 'X'}\t_\t_\t{head}\tdep\t_\t_\n"
            for i, (word, head) in enumerate(s, 1)
        )
        for s in sentences
    )


def save_treebank(path, count=20):
    nouns = np.random.default_rng(0).choice(
        ["pilot", "doctor", "dogs", "king", "swims"], (count, 2)
    )
    path.write_text(
        conllu(
            [("The", 2), (a, 6), ("near", 5), ("the", 5), (b, 2), ("smiles", 0), (".", 6)]
            for a, b in nouns
        )
    )
    return path
