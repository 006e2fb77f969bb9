"""Blocks as a LaTeX document that pdflatex compiles, whatever script the names are in."""

import re
import textwrap
from collections.abc import Callable, Iterator, Sequence

from pylatexenc import latexencode

from causalprobe.progress import note
from causalprobe.reporting.blocks import SUBSCRIPT, Block, Heading, Picture, Table, Text, unfolded

PRINTED_ROWS = 60  # a longer table, like a folded one, is left to the HTML and the CSV files
LINE = 80  # characters; a headline table that is wider wraps its cells
LONG_WORD = 20  # characters; a longer word may break anywhere
_PREAMBLE = r"""\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage[T1]{fontenc}
\IfFileExists{lmodern.sty}{\usepackage{lmodern}}{}
\usepackage{amsmath,amssymb,booktabs,graphicx,longtable}
\setlength{\parskip}{0.5em}"""
_CYRILLIC = r"""\usepackage[T2A,T1]{fontenc}
\DeclareRobustCommand{\cyrillic}[1]{{\fontencoding{T2A}\fontfamily{cmr}\selectfont#1}}"""
# For these, pylatexenc's commands need packages that few installations have.
_UNCOMMON = re.compile(
    "[\u0149\u0195\u019e\u0250-\u02af\u0390\u03d2"  # phonetic and old letters
    "\u0460-\u048f\u0494\u0495\u049e\u049f\u04a6-\u04a9\u04ac\u04ad\u04b4\u04b5"  # Cyrillic
    "\u04bc-\u04ce\u04e0\u04e1\u04f6-\u04ff"
    "\u210b-\u2112\u211b\u212c-\u215e\U0001d49c-\U0001d4cf"  # script letters and fractions
    "\u219c\u219d\u21c5\u21f5\u221f\u222f-\u2231\u223b\u223e\u2246\u224b\u224c\u2259\u225b"
    "\u2278\u2279\u22a7-\u22be\u22d8-\u2315\u2669-\u266f\u2a0f\u2a16]"  # rare symbols
)


_COMMANDS = {
    code: rf"\cyrillic{{{command}}}" if "\\cyr" in command.lower() else command
    for code, command in latexencode.get_builtin_uni2latex_dict().items()
    if not _UNCOMMON.match(chr(code))
} | {
    # After a row's \\\\, [ and * would be options; the rest would join in ligatures.
    **{ord(c): f"{{{c}}}" for c in "[]*-"},
    **{ord(c): rf"\ensuremath{{_{n}}}" for n, c in enumerate("₀₁")},  # older pylatexenc lacks them
    ord("`"): r"\textasciigrave",
    ord('"'): r"\textquotedbl",
}
_RULES = [
    latexencode.UnicodeToLatexConversionRule(
        latexencode.RULE_REGEX, [(SUBSCRIPT, lambda x: rf"\ensuremath{{{_letters(x[1])}_{x[2]}}}")]
    ),
    latexencode.UnicodeToLatexConversionRule(latexencode.RULE_DICT, _COMMANDS),
]
_ENCODER = latexencode.UnicodeToLatexEncoder(conversion_rules=_RULES, unknown_char_warning=False)
_letters: Callable[[str], str] = _ENCODER.unicode_to_latex


def _word(word: str) -> str:
    if max(map(len, word.split("-"))) <= LONG_WORD or SUBSCRIPT.search(word):
        return _letters(word)
    return r"\allowbreak{}".join(map(_letters, textwrap.wrap(word, 4)))


def _escape(plain: str) -> str:
    return " ".join(_word("".join(filter(str.isprintable, word))) for word in plain.split())


def _ragged(plain: str) -> str:
    """A cell that wraps, and breaks before an interval sooner than in it."""
    return r"\raggedright " + re.sub(r"(\{\[\}\S*,) ", r"\1\\penalty500\\ ", _escape(plain))


def _rows(table: Table, *, wrap: bool) -> list[str]:
    cell, end = (_ragged, r" \tabularnewline") if wrap else (_escape, r" \\")
    return [" & ".join(map(cell, row)) + end for row in (table.header, *table.rows)]


def _wrapping_columns(table: Table, line: int) -> str:
    """Each gets room for its longest word. Longer cells share the rest of `line` characters."""
    least, wanted = [], []
    for cells in zip(table.header, *table.rows, strict=True):
        words = (len(word) for cell in cells for word in re.split(r"[ -]", cell))
        least.append(2 + max(length if length <= LONG_WORD else 4 for length in words))
        wanted.append(min(line // 2, max(map(len, cells))) + 3 - least[-1])
    spare = max(0, line - sum(least)) / sum(wanted)
    widths = [width + spare * more for width, more in zip(least, wanted, strict=True)]
    return "".join(rf"p{{\dimexpr {w / sum(widths):.3f}\linewidth-2\tabcolsep}}" for w in widths)


def _long_table(table: Table) -> str:
    head, *rows = _rows(table, wrap=True)
    start = rf"{{\footnotesize\begin{{longtable}}{{{_wrapping_columns(table, 115)}}}"
    caption = rf"\caption{{{_escape(table.title)}}}\\"
    heads = [r"\toprule", head, r"\midrule\endfirsthead\toprule", head, r"\midrule\endhead"]
    return "\n".join([start, caption, *heads, *rows, r"\bottomrule\end{longtable}}"])


def _body(blocks: Sequence[Block], title: str) -> Iterator[str]:
    yield f"\\begin{{document}}\n{{\\noindent\\LARGE {_escape(title)}}}"
    for block in unfolded(blocks):
        if isinstance(block, Heading):
            yield f"\\{'sub' * (block.level - 2)}section*{{{_escape(block.text)}}}"
        elif isinstance(block, Text):
            yield ("\\textbf{Warning.} " if block.style == "warning" else "") + _escape(block.text)
        elif isinstance(block, Picture):
            size = "width=\\linewidth,height=0.6\\textheight,keepaspectratio"
            image = f"\\includegraphics[{size}]{{figures/{block.name}.pdf}}"
            yield f"\\begin{{center}}{image}\\\\*\n{_escape(block.caption)}\\end{{center}}"
        elif block.folded or len(block.cells) > PRINTED_ROWS:
            yield _escape(f"Not printed: {block.caption} ({len(block.cells):,} rows).")
        else:
            yield _long_table(block)
    yield "\\end{document}"


def _stand_ins(source: str) -> str:
    """For letters that pdflatex lacks. Only a preamble can declare them."""
    if not (unknown := sorted({c for c in source if not c.isascii()})):
        return ""
    note(
        f"pdflatex has no letters for {''.join(unknown[:5])} ({len(unknown):,} in all), and will "
        "print their code points. The source keeps the letters, for an engine that has them."
    )
    stand_ins = (
        rf"\DeclareUnicodeCharacter{{{ord(c):04X}}}{{{{\tiny[U+{ord(c):04X}]}}\allowbreak}}"
        for c in unknown
    )
    return "\n".join([r"\ifdefined\DeclareUnicodeCharacter", *stand_ins, r"\fi"])


def latex(blocks: Sequence[Block], title: str) -> str:
    body = "\n\n".join(_body(blocks, title))
    cyrillic = _CYRILLIC if "\\cyrillic{" in body else ""
    return "\n\n".join(filter(None, (_PREAMBLE, cyrillic, _stand_ins(body), body)))


def table_float(table: Table) -> str:
    """A float that needs booktabs alone, and fits an article's text."""
    widths = [2 + max(map(len, cells)) for cells in zip(table.header, *table.rows, strict=True)]
    head, *rows = _rows(table, wrap=sum(widths) > LINE)
    look, spec = r"\footnotesize\setlength{\tabcolsep}{4pt}", "l" * len(widths)
    if sum(widths) > LINE:
        look, spec = r"\scriptsize\setlength{\tabcolsep}{2pt}", _wrapping_columns(table, 90)
    start = [
        rf"\begin{{table}}[tbp]\centering\setlength{{\belowcaptionskip}}{{4pt}}{look}",
        rf"\caption{{{_escape(table.title)}}}" + rf"\label{{tab:{table.name}}}" * bool(table.name),
        rf"\begin{{tabular}}{{@{{}}{spec}@{{}}}}",
    ]
    end = [r"\bottomrule", r"\end{tabular}", r"\end{table}"]
    return "\n".join([*start, r"\toprule", head, r"\midrule", *rows, *end])


def input_files(blocks: Sequence[Block]) -> Iterator[tuple[str, str]]:
    """The files for a paper to \\input, each with its content."""
    for block in unfolded(blocks):
        if isinstance(block, Table) and block.name:
            name, source = f"tables/{block.name}.tex", table_float(block)
        elif isinstance(block, Text) and block.name:
            name, source = f"{block.name}.tex", _escape(block.text)
        else:
            continue
        if "\\cyrillic{" in source or not source.isascii():
            source = f"% Its letters need the preamble of report.tex.\n{source}"
        yield name, f"{source}\n"
