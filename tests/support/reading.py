"""What a reader needs of any report, on a screen and in a paper."""

import re

from helpers import pdflatex

from causalprobe.reporting.blocks import Text

MOST_WORDS = 35
_QUOTED = re.compile("“.*?”")
_LIST = re.compile(r";|, [^,]+,.*,|\w, \D\S* (\S+ )?(and|or) ")


def plain_opening(blocks):
    """The opening's sentences, once each is known to be short and no list."""
    paragraphs = [x.text for x in blocks if isinstance(x, Text) and x.style == "lead"]
    assert blocks[0].text == paragraphs[0]
    sentences = [x for text in paragraphs for x in re.split(r"(?<=\.) |(?<=\.”) ", text)]
    for sentence in sentences:
        assert len(sentence.split()) <= MOST_WORDS, sentence
        assert not _LIST.search(re.sub(r"\d,\d", "", _QUOTED.sub("", sentence))), sentence
        assert not re.search(r"\bnan\b", sentence), sentence
    return sentences


def assert_answer_first(page, width):
    """Returns the rows whose verdict is open, each of which says why."""
    assert page.locator("main > :first-child").get_attribute("class") == "lead"
    assert page.locator("img:visible").count() == 1 and page.locator("table:visible").count()
    assert len(page.inner_text("body").split()) <= 1200
    page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("script").count() == 0
    rows = page.locator("tr:has(.mark:text-is('inconclusive'))").all_inner_texts()
    assert all(len(row.partition("inconclusive")[2].split()) >= 4 for row in rows)
    return rows


def assert_fits_a_paper(folder):
    """An article with booktabs alone can input the methods and each table."""
    tables = "".join(rf"\input{{tables/{path.stem}}}" for path in (folder / "tables").iterdir())
    (folder / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{tables}"
        r"\sloppy\input{methods}\end{document}"
    )
    assert not re.findall(r"Overfull \\hbox \(\d\d.*\n.*", pdflatex(folder / "paper.tex"))
