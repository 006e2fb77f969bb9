"""Choose the varied templates from model-written candidates, by clean mass alone.

Each candidate meets the same sentences' nouns and links on bert-base-cased. The 36 animate and 24
inanimate candidates with the highest median mass are chosen. No intervention is run here.
`--ship` also replaces the package's templates, after which a run on the old ones cannot be resumed.
"""

import sys

import numpy as np
import pandas as pd
from inputs import REPORTS

from causalprobe.engine.loading import load_model
from causalprobe.files.results import write_csv
from causalprobe.prompts.agreement.constructions import (
    CONSTRUCTIONS,
    VARIED,
    Template,
    crossed_stimuli,
)
from causalprobe.prompts.agreement.lexicon import read_lexicon
from causalprobe.prompts.agreement.verbs import verb_list
from causalprobe.study.items import select_items
from causalprobe.study.sampling.mass import clean_masses

WANTED = {"animate": 36, "inanimate": 24}
NOUN_PAIRS = 16  # for each candidate; each gives a singular and a plural item
SEED = 2020  # not a run's default, so the templates are chosen on other sentences than they run on
LEAST_MASS = 0.5

# opening | what stands between the distractor and the verb | the verb's forms | ending
CANDIDATES = {
    "animate": """
The | now | lives live | in a small town.
The | currently | works work | for the government.
The | usually | stays stay | at home on Sundays.
The | | has have | a lot of money and it shows.
The | always | says say | that life is short.
The | rarely | goes go | out these days.
The | no longer | needs need | help, so we can leave.
Nowadays, the | | is are | very busy.
Nowadays, the | often | eats eat | lunch outside.
Nowadays, the | never | talks talk | about the war.
These days, the | | spends spend | more time at home.
These days, the | seldom | comes come | to church.
These days, the | mostly | works work | at night.
Today, the | still | lives live | in London.
Today, the | | owns own | two houses and a boat.
At present, the | | has have | no plans to move.
At present, the | only | speaks speak | English.
Currently, the | | is are | on vacation.
Currently, the | also | teaches teach | music at the school.
I think that the | | is are | right about this.
I think that the | really | wants want | to win.
I hope that the | | knows know | what to do.
I hope that the | still | remembers remember | my name.
I doubt that the | actually | believes believe | in ghosts.
I wonder whether the | ever | gets get | tired of it.
We know that the | | is are | in trouble.
We know that the | already | has have | the answer.
It seems that the | | does do | not like the idea.
It seems that the | simply | refuses refuse | to listen.
It is clear that the | | needs need | more time.
It is a pity that the | never | takes take | a day off.
It is true that the | sometimes | makes make | mistakes.
Every morning, the | | walks walk | to work and back.
Every year, the | | gives give | money to charity.
When it rains, the | usually | takes take | the bus.
When winter comes, the | | moves move | to the south.
Whenever I visit, the | always | asks ask | about my family.
If the | | calls call | again, tell me.
If the | really | wants want | to help, we will agree.
Unless the | | agrees agree | to pay, nothing will happen.
As far as I know, the | | plays play | tennis twice a week.
As far as I know, the | still | works work | here.
In general, the | | tends tend | to be polite.
In general, the | rarely | worries worry | about anything.
Right now, the | | is are | waiting outside.
Right now, the | probably | feels feel | very lonely.
To this day, the | | denies deny | any part in it.
To this day, the | firmly | believes believe | that it is true.
Nobody knows why the | | keeps keep | coming back.
Nobody knows where the | now | lives live | or why.
Do you think the | | is are | ready yet?
Do you know if the | still | has have | the key?
She says that the | | looks look | much better now.
She says that the | often | fails fail | to lock the door.
Apparently, the | now | wants want | a bigger room.
Of course, the | | has have | every right to be angry.
On weekends, the | typically | stays stay | in bed until noon.
Even now, the | hardly | understands understand | what is going on.
""",
    "inanimate": """
The | still | exists exist | today.
The | generally | costs cost | less than ten dollars.
The | presently | belongs belong | to the museum.
The | sometimes | helps help | people who are lonely.
Nowadays, the | rarely | gets get | much attention.
Nowadays, the | usually | sells sell | for a high price.
These days, the | just | sits sit | in a drawer.
These days, the | hardly | matters matter | to anyone.
Today, the | mainly | serves serve | as a warning.
Today, the | no longer | seems seem | so strange.
By now, the | | is are | worth a fortune.
For now, the | | remains remain | in storage.
At the moment, the | | is are | not for sale.
At the moment, the | only | appears appear | online.
I believe that the | | deserves deserve | more respect.
I believe that the | truly | has have | a future.
I am sure that the | | is are | safe here.
I am afraid that the | still | needs need | some work.
We agree that the | | looks look | better this way.
We all feel that the | clearly | shows show | what is wrong.
It turns out that the | | contains contain | several errors.
It turns out that the | actually | comes come | from Italy.
It is odd that the | never | changes change | at all.
In my opinion, the | | is are | too long.
In my opinion, the | simply | makes make | no sense.
As you can see, the | | has have | many problems.
As you can see, the | already | takes take | up too much space.
If the | ever | goes go | missing, call me.
Even today, the | | attracts attract | large crowds.
Even today, the | often | makes make | people laugh.
He says that the | | is are | no longer available.
He says that the | always | reminds remind | him of home.
Do you know why the | | matters matter | so much?
Is it true that the | now | belongs belong | to you?
Everyone knows that the | | does do | not work anymore.
Everyone knows that the | usually | ends end | up in the trash.
Sadly, the | currently | has have | little value.
In most cases, the | | requires require | special care.
Over time, the | gradually | becomes become | harder to find.
According to the website, the | also | includes include | a short guide.
""",
}


def candidates():
    for kind, lines in CANDIDATES.items():
        for line in lines.strip().splitlines():
            opening, between, verb, ending = (part.strip() for part in line.split("|"))
            words = [opening, "{subject} … {distractor}", between, "{verb}", ending]
            template = Template(" ".join(filter(None, words)), tuple(verb.split()))
            yield kind, opening, between, template


def masses(model, verbs, kind, template):
    lexicon = read_lexicon("wide")
    constructions = [c for c in CONSTRUCTIONS if c.subjects == kind]
    frames = [crossed_stimuli(c, lexicon, [template], SEED) for c in constructions]
    count = NOUN_PAIRS // len(constructions)
    items, dropped = select_items(frames, count, model)
    if len(dropped):
        sys.exit(f"{template.text}: {dropped['reason'][0]}")
    return clean_masses(model, items, verbs)


def check(chosen):
    """What the templates promise, beyond the mass that chose them."""
    promises = {
        "enough mass": chosen["median_mass"].min() >= LEAST_MASS,
        "distinct before the verb": not chosen.duplicated(["opening", "between"]).any(),
        "half with a word between": (chosen["between"] != "").mean() >= 1 / 2,
        "no opening on over a fifth": chosen["opening"].value_counts().max() <= len(chosen) / 5,
    }
    if broken := [promise for promise, kept in promises.items() if not kept]:
        sys.exit(f"The chosen templates fail: {', '.join(broken)}.")


if __name__ == "__main__":
    model = load_model("bert-base-cased")
    verbs = verb_list(model.tokenizer, None, [("is", "are")])
    rows = []
    for kind, opening, between, template in candidates():
        mass = masses(model, verbs, kind, template)
        quartiles = np.quantile(mass, [0.5, 0.25, 0.75])
        rows.append((kind, template.text, *template.verb, opening, between, len(mass), *quartiles))
        print(f"{quartiles[0]:.2f} {template.text}", flush=True)
    shipped = ["class", "template", "verb_singular", "verb_plural"]
    measured = ["items", "median_mass", "lower_quartile", "upper_quartile"]
    table = pd.DataFrame(rows, columns=[*shipped, "opening", "between", *measured])
    place = table.groupby("class")["median_mass"].rank(method="first", ascending=False)
    table["chosen"] = place <= table["class"].map(WANTED)
    write_csv(REPORTS / "frames.csv", table)
    check(table[table["chosen"]])
    if "--ship" in sys.argv:
        write_csv(VARIED, table.loc[table["chosen"], shipped])
