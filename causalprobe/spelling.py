"""Printing symbols where the output is not Unicode, as when it is redirected on Windows."""

import codecs
import unicodedata

SPELL_OUT = "causalprobe.spell_out"  # a codec's `errors`, for a stream that is not Unicode
_SYMBOLS = {
    **{"−": "-", "─": "-", "×": "x", "÷": "/", "·": "*", "±": "+/-", "≤": "<=", "≥": ">="},
    **{"≈": "~", "≠": "!=", "∞": "inf", "√": "sqrt", "‖": "||", "′": "'", "→": "->", "⊥": "_perp"},
    **{"–": "-", "—": "--", "“": '"', "”": '"', "‘": "'", "’": "'", "…": "...", "§": "section "},
    **{"²": "^2", "⁺": "^+", "≫": ">>", "ᵀ": "^T", "λ": "lambda"},
}


def _spelled(character: str) -> str:
    """α as alpha and − as -. Anything else is an escape, so that two names never print alike."""
    if character in _SYMBOLS:
        return _SYMBOLS[character]
    match unicodedata.name(character, "").split():
        case ["GREEK", "SMALL", "LETTER", name]:
            return name.lower()
        case ["GREEK", "CAPITAL", "LETTER", name]:
            return name.title()
    return ascii(unicodedata.normalize("NFKC", character))[1:-1]


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return "".join(map(_spelled, error.object[error.start : error.end])), error.end


codecs.register_error(SPELL_OUT, _spell_out)


def printable(text: str, stream: object) -> str:
    """`text`, with what the stream's encoding lacks spelled out."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    return text.encode(encoding, SPELL_OUT).decode(encoding)
