"""The study's terms without its symbols, for the sentences that open a result."""

import re

from causalprobe.inference.reasons import Reason, Untestable, say
from causalprobe.reporting.phrases import brief
from causalprobe.study import arms
from causalprobe.study.wording.reasons import Compared, Lacks

MOVES = {
    arms.MATCH_SUBJECT: "onto the subject",
    "subject-spherical": "near the subject",
    "verb-spherical": "near the verb",
    "subject-verb-conical": "along the line from verb to subject",
    "distractor-verb-conical": "along its own line to the verb",
    arms.BASELINE: "in a random direction",
    arms.AWAY_SUBJECT: "away from the subject",
    arms.MATCH_OTHER: "toward another sentence's noun",
    arms.MATCH_ROLE: "along the mean direction of subjects",
    arms.MATCH_RESIDUAL: "toward the subject, less that direction",
    arms.MATCH_PCA: "toward the subject in the top principal components",
    arms.MATCH_COMPLEMENT: "toward the subject outside the subspace",
}
ASSUMED = {
    "A1": "a noun's vector holds its number",
    "A2": "the model has each noun's number right",
    "A3'": "each noun pulls toward its own number",
    "A3": "one weight shares the pull between the two nouns",
    "A4": "the parts of a vector inside and outside the subspace add up",
    "A5": "longer moves do more damage",
    "A6'": "a move has no other effect",
    "A6": "the error is a linear sum of its causes",
    "A7": "a random move leaves the number as intact as a targeted one",
}
LEVELS = {
    "subject": "subject noun",
    "distractor": "distracting noun",
    "template": "template",
    "probe": "probe",
}
ON_SCALE = "it depends on whether errors are measured as probabilities or as log-odds"
_MIXED = "the rows mix settings that need not agree"
_OBSTACLES = {
    Untestable.DENOMINATOR_NOT_POSITIVE: "the distracting noun has no clear pull to begin with",
    Lacks.GAMMA_BELOW_1: "the subspace may hold all of the pull, which leaves none to measure",
    Lacks.MATCHED_CONTROL: "the random moves are not as long as the targeted ones",
    Lacks.MATCHED_RIVAL: "the rival move is not as long as the move onto the subject",
    Compared.NEGATIVE_PULL: "the pull is clearly negative, so a column is probably the wrong way round",
    Compared.WEAKENS: "the move onto the subject weakens the pull",
    Compared.DEPENDS_ON_SCALE: ON_SCALE,
    Compared.CONTRADICTED: _MIXED,
    Compared.UNCHECKED_MIXTURE: _MIXED,
}


def about(feature: str, prose: str) -> str:
    """Our own prose, which is written about number, about `feature`. Never give it a user's."""
    return re.sub(r"\bnumber(?=s?\b(?! of))", lambda _: feature, prose)


def move(arm: str) -> str:
    return MOVES.get(arm, f"by “{brief(arm)}”")


def is_noise(why: str) -> bool:
    """Whether more data could remove what an answer's `why_undecided` gives as the reason."""
    return not any(x in why for x in _OBSTACLES.values() if x != ON_SCALE)


def obstacle(why: Reason) -> str:
    if why.cause in _OBSTACLES:
        return _OBSTACLES[why.cause]
    if why.cause in (*Untestable, Lacks.ARM, Lacks.ROWS, Lacks.TARGETED_ARM, Lacks.CONTROLLED_ARM):
        return say(why)
    return "the samples lack a column or an arm that this needs"
