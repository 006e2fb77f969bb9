"""Indirect object identification, the task of Wang et al. (2022). These items are model-written."""

from collections.abc import Iterator
from itertools import count

from causalprobe.hashing import generator
from causalprobe.prompts.pairs import PromptPair

NAMES = """Alice Anna Ben Bob Carl Claire Dan David Emma Eric Frank Grace Helen Henry Jack James Jane
Joe John Julia Kate Kevin Laura Lucy Luke Mark Martin Mary Max Mike Nancy Nick Oliver Paul Peter
Rachel Rose Ruth Sam Sarah Simon Steve Susan Tim Tom Victor""".split()
# {0} is two names, and {1} is one of them again.
TEMPLATES = """\
When {0} arrived at the library, {1} handed a book to
After {0} finished their lunch, {1} passed the bill to
While {0} waited for the train, {1} offered a sandwich to
Once {0} reached the beach, {1} threw a ball to
Before {0} left the party, {1} gave the keys to
Yesterday, {0} cleaned the garage. {1} brought a broom to
Last night, {0} cooked dinner together. {1} served the soup to
As {0} walked through the park, {1} told a joke to
This morning, {0} met at the bank. {1} lent some money to
Because {0} shared an office, {1} often sent notes to
On Monday, {0} visited the museum, and {1} showed a map to
Although {0} had argued all day, {1} made a promise to
At the market, {0} looked at the fruit. {1} tossed an apple to
The day that {0} moved into the house, {1} carried a box to
Whenever {0} played cards, {1} lost a dollar to
During the storm, {0} stayed in the cabin, where {1} read a story to
Since {0} were both in the band, {1} sold a guitar to
In the evening, {0} sat by the fire. {1} sang a song to
Just as {0} got on the bus, {1} slipped a ticket to
The teacher saw {0} working in the lab. Then {1} returned a pencil to
If {0} go camping this weekend, {1} will lend a tent to
Later, {0} stopped at a cafe, and {1} pushed a cup over to
Soon after {0} came home from work, {1} delivered a letter to
Every summer, {0} drive to the lake, and {1} gives a present to
By noon, {0} had painted the fence, so {1} took some water to
The moment {0} entered the kitchen, {1} explained the recipe to
Last year, {0} started a company. {1} wrote a check to
Until {0} ran out of time, {1} kept passing the tools to
Today {0} went fishing on the river, and {1} handed the net to
Now that {0} are back at school, {1} has mailed a card to""".splitlines()


def ioi_pair(template: str, names: list[str], is_object_first: bool) -> PromptPair:
    """The donor has three other names, so that nothing in it says which name to give."""
    io, subject, *others = names
    first, second = f"{{io: {io}|{others[0]}}}", f"{{s1: {subject}|{others[1]}}}"
    opening, rest = template.split("{0} ")
    verb, rest = rest.format("", f"{{s2: {subject}|{others[2]}}}").split(" ", 1)
    if is_object_first:
        both = f"{first} and {second} {{after_s1: {verb}}}"
    else:
        both = f"{second} {{after_s1: and}} {first} {verb}"
    # The template decides the word after the subject, and the subject its second mention.
    levels = {
        "template": template.format("…", "…"),
        "io": io,
        "s1": subject,
        "s2": "",
        "after_s1": "",
    }
    return PromptPair("ioi", f"{opening}{both} {rest} {{answer: {io}|{subject}}}.", levels)


def ioi_pairs(seed: int) -> Iterator[PromptPair]:
    """Each template in turn, in both orders of the names."""
    rng = generator(seed, "ioi")
    for index in count():
        names = rng.choice(NAMES, 5, replace=False).tolist()
        yield ioi_pair(TEMPLATES[index // 2 % len(TEMPLATES)], names, index % 2 == 0)
