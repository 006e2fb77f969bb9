"""Natural subject-verb pairs from a treebank with Universal Dependencies' annotation."""

from collections.abc import Iterator

from causalprobe.errors import InputError
from causalprobe.evaluation.items.pairs import MinimalPair
from causalprobe.files.cells import clean
from causalprobe.files.text import File
from causalprobe.progress import note
from causalprobe.prompts.treebank.paradigms import OTHER, Paradigms
from causalprobe.prompts.treebank.parses import Parse, Word, read_parses


def _pair(
    name: str, sentence: Parse, subject: Word, verb: Word, wrong: str, **ids: str
) -> MinimalPair:
    nouns = subject.nouns_up_to(verb)
    columns = ids | {
        "verb_lemma": clean(verb.lemma).lower(),
        "subject_word": clean(subject.form),
        "number": "singular" if subject.number == "Sing" else "plural",
        "attractors": str(sum(noun.number == OTHER[subject.number] for noun in nouns)),
        "nouns_between": str(len(nouns)),
        "distance": str(verb.id - subject.id),
    }
    good, spans = sentence.write({}, {})
    start, end = spans[verb.id]
    bad, factors = good[:start] + wrong + good[end:], ("document", "verb_lemma")
    return MinimalPair(
        name, good, bad, columns=columns, factors=factors, is_verb=True, as_written=True
    )


def read(file: File, name: str) -> Iterator[MinimalPair]:
    sentences = read_parses(file)
    paradigms = Paradigms(sentences)
    document, subjects, pairs = "", 0, 0
    for place, sentence in enumerate(sentences, start=1):
        label = clean(sentence.comments.get("sent_id")) or f"{name} {place}"
        if sentence.comments.keys() & {"newdoc id", "newdoc"}:
            document = clean(sentence.comments.get("newdoc id")) or label
        ids = {"document": document or label, "sent_id": label}
        for subject, verb in sentence.agreements():
            subjects += 1
            if wrong := paradigms.wrong_verb(sentence, subject, verb):
                pairs += 1
                yield _pair(name, sentence, subject, verb, wrong, **ids)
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
