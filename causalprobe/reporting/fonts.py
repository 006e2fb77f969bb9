"""Finding installed fonts for the letters that matplotlib's own font lacks."""

from functools import cache

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

from causalprobe.progress import note


def _lacking(font: FT2Font, letters: frozenset[str]) -> frozenset[str]:
    return frozenset(letter for letter in letters if not font.get_char_index(ord(letter)))


@cache
def _search(missing: frozenset[str]) -> tuple[list[str], frozenset[str]]:
    families = []
    # Matplotlib's own list is from its first run, and lacks the fonts installed since.
    for path in sorted(font_manager.findSystemFonts(), key=lambda p: ("Regular" not in p, p)):
        try:
            font = FT2Font(path)
            is_boxes = "lastresort" in font.family_name.lower().replace(" ", "")
            if not is_boxes and (left := _lacking(font, missing)) != missing:
                font_manager.fontManager.addfont(path)
                families.append(font.family_name)
                missing = left
        except (OSError, RuntimeError):  # damaged, or of bitmaps, which matplotlib cannot scale
            continue
    return families, missing


def fonts_for(text: str) -> tuple[list[str], frozenset[str]]:
    """The families to fall back on, and the letters that none of them has."""
    usual = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    missing = _lacking(usual, frozenset(filter(str.isprintable, text)))
    return _search(missing) if missing else ([], missing)


@cache  # once, however many figures there are
def note_missing_font() -> None:
    note(
        "No installed font has all the letters in your names, so the figures show boxes for some. "
        "Install one that has (Noto Sans CJK, for Chinese, Japanese and Korean) and draw them again."
    )
