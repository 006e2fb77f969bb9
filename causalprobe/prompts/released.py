"""The first release tidied its prompts, and runs' order and identity rest on the tidied text."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

_INVISIBLE = dict.fromkeys([0xFEFF, 0x200B, 0x2060, 127, *range(9), *range(14, 28)])
# A space inside a region, an answer that touches a word, or an answer that is a punctuation mark.
_SPACING = re.compile(r"\| | [|}]|\w\{answer|\{answer:[^}]*[.,;:!?…)\]]", re.IGNORECASE)


def tidied(text: str) -> str:
    """Never shown to a model. Fixed for good, so that a run whose tokens are unchanged resumes."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())


def alteration(texts: Iterable[str], special_tokens: Sequence[str]) -> str | None:
    """What that release did to these prompts, if it did not run them all as they are run now."""
    special = tuple(special_tokens)
    for text in texts:
        if text.startswith(special) or text.endswith(special):
            return f"gave a second start or end token to prompts such as {text[:80]!r}"
        if text != tidied(text) or _SPACING.search(text):
            return f"altered the whitespace or characters of prompts such as {text[:80]!r}"
    return None
