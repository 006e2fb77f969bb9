"""Natural subject-verb pairs from a treebank with Universal Dependencies' annotation."""

from collections.abc import Iterator

from conllu import Token

from causalprobe.errors import InputError
from causalprobe.evaluation.items.pairs import MinimalPair
from causalprobe.files.cells import clean
from causalprobe.files.text import File
from causalprobe.progress import note
from causalprobe.prompts.treebank.paradigms import OTHER, Paradigms
from causalprobe.prompts.treebank.parses import Parse, feature, read_parses


def _pair(
    sentence: Parse, subject: Token, verb: Token, paradigms: Paradigms, name: str, **ids: str
) -> MinimalPair | None:
    if not (wrong := paradigms.wrong_verb(sentence, subject, verb)):
        return None
    number, nouns = feature(subject, "Number"), sentence.nouns_between(subject, verb)
    columns = ids | {
        "verb_lemma": clean(verb["lemma"]).lower(),
        "subject_word": clean(subject["form"]),
        "number": "singular" if number == "Sing" else "plural",
        "attractors": str(sum(feature(noun, "Number") == OTHER[number] for noun in nouns)),
        "nouns_between": str(len(nouns)),
        "distance": str(verb["id"] - subject["id"]),
    }
    text, spans = sentence.write({}, {})
    start, end = spans[verb["id"]]
    good, bad = text, text[:start] + wrong + text[end:]
    factors = ("document", "verb_lemma")
    return MinimalPair(
        name, good, bad, columns=columns, factors=factors, is_verb=True, as_written=True
    )


def read(file: File, name: str) -> Iterator[MinimalPair]:
    sentences = read_parses(file)
    paradigms = Paradigms(sentences)
    document, subjects, pairs = "", 0, 0
    for place, sentence in enumerate(sentences, start=1):
        comments = sentence.tokens.metadata
        label = clean(comments.get("sent_id")) or f"{name} {place}"
        if "newdoc id" in comments or "newdoc" in comments:
            document = clean(comments.get("newdoc id")) or label
        for subject, verb in sentence.agreements():
            subjects += 1
            ids = {"document": document or label, "sent_id": label}
            if pair := _pair(sentence, subject, verb, paradigms, name, **ids):
                pairs += 1
                yield pair
    if not pairs:
        raise InputError(
            f"{file.name} gives no pair: it needs nouns marked nsubj, with Number, before finite "
            "verbs that it has in both numbers."
        )
    note(
        f"{file.name}: {pairs:,} of {subjects:,} noun subjects before a finite verb give a pair; "
        "for the others, no form is known that differs in number alone."
    )
    if not document:
        note(f"{file.name} marks no documents (newdoc), so each sentence counts as one.")
