"""CoNLL-U from a short notation."""


def conllu(*words, comment=""):
    """A word is `form lemma upos feats head deprel`, with ~ after a form that no space follows."""
    lines, number = [comment] if comment else [], 0
    for word in words:
        form, *rest = word.split()
        if not rest:
            lines.append(f"{number + 1}-{number + 2}\t{form}" + "\t_" * 8)
            continue
        number += 1
        misc = "SpaceAfter=No" if form.endswith("~") else "_"
        cells = [str(number), form.rstrip("~"), *rest[:2], "_", *rest[2:], "_", misc]
        lines.append("\t".join(cells))
    return "\n".join(lines) + "\n\n"


def finite(number, tense="Pres"):
    return f"Mood=Ind|Number={number}|Person=3|Tense={tense}|VerbForm=Fin"
