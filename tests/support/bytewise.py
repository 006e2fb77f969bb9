"""A small random model whose tokenizer tells every byte apart, so that any tidying shows."""

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

NOUNS = "pilot king doctor boy girl farmer teacher singer author guard nurse judge".split()
WIDTH = 16
CHAT = "<s>{% for m in messages %}[{{ m.content | trim }}]{% endfor %}{{ '\n' }}"


def save_model(folder, kind="causal"):
    """`kind` is causal; own-start, whose tokenizer adds the start token; grouped, a Llama; or masked."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=["<s>", "<pad>", "</s>", "<mask>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    words = [*NOUNS, *(f"{noun}s" for noun in NOUNS), "is", "are", "the", "near", "here", "it"]
    tokenizer.train_from_iterator([*(f" {x}" for x in words), "is", "are", "The", "\n\n"], trainer)
    if added := {"own-start": "<s> $A", "masked": "<s> $A </s>"}.get(kind):
        tokenizer.post_processor = processors.TemplateProcessing(
            single=added, special_tokens=[("<s>", 0), ("</s>", 2)]
        )
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        bos_token="<s>",
        eos_token="</s>",
        mask_token="<mask>",
        chat_template=CHAT,
    ).save_pretrained(folder)
    family, auto = ("gpt2", transformers.AutoModelForCausalLM)
    if kind == "masked":
        family, auto = ("bert", transformers.AutoModelForMaskedLM)
    sizes = {"hidden_size": WIDTH, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"vocab_size": tokenizer.get_vocab_size(), "max_position_embeddings": 96}
    sizes |= {"intermediate_size": WIDTH, "bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
    if kind == "grouped":
        family = "llama"
        sizes |= {"num_hidden_layers": 3, "num_attention_heads": 4, "num_key_value_heads": 2}
    torch.manual_seed(0)
    network = auto.from_config(transformers.AutoConfig.for_model(family, **sizes))
    with torch.no_grad():
        for weight in network.parameters():
            weight.add_(0.4 * torch.randn_like(weight))
    network.save_pretrained(folder)
    return str(folder)
