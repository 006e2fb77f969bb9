"""A prompt as a user's message in a model's chat template."""

from dataclasses import replace
from typing import Any

from causalprobe.engine.language_model import LanguageModel
from causalprobe.errors import InputError
from causalprobe.prompts.sentences import Sentence
from causalprobe.prompts.tokens import Unusable
from causalprobe.settings import ANSWER

_MARK = "\ue000"  # of private use, so in no template


def for_chat(model: LanguageModel) -> LanguageModel:
    """With no start token but the template's own, unless the user chose one."""
    if not (model.causal and model.tokenizer.chat_template):
        raise InputError(f"--chat needs a model with a chat template, and {model.name} has none.")
    return replace(model, start_text=model.start_text or "")


def wrapped(tokenizer: Any, message: str) -> str:
    messages = [{"role": "user", "content": message}]
    return str(tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True))


def as_chat(tokenizer: Any, sentence: Sentence) -> Sentence:
    """All that precedes the answer is the message, and the answer begins the reply."""
    start, end = sentence.spans[ANSWER]
    message = sentence.text[:start].removesuffix(" " * (end > start))
    text, shift = wrapped(tokenizer, message), wrapped(tokenizer, _MARK).find(_MARK)
    if not text.startswith(message.rstrip(), shift):  # some templates trim a message
        shift -= len(message) - len(message.lstrip())
    spans = {name: (a + shift, b + shift) for name, (a, b) in sentence.spans.items() if a < start}
    if any(
        text[a:b].strip() != sentence.text[a - shift : b - shift].strip() for a, b in spans.values()
    ):
        raise Unusable("the chat template alters the prompt")
    reply = sentence.text[start:end]
    return Sentence(text + reply, spans | {ANSWER: (len(text), len(text + reply))})
