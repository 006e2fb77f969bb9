"""`match-subject` against its rivals: other moves that go as far, and are swapped as it is."""

from dataclasses import replace

from causalprobe.inference.estimates import Ratio
from causalprobe.inference.reasons import Reason
from causalprobe.study.analysis.contrasts import TIE
from causalprobe.study.analysis.evidence import Evidence, Radii, paired
from causalprobe.study.analysis.rules import Margins, Outcome, Rule, decide_gap, of_ratio
from causalprobe.study.analysis.verdicts import Change
from causalprobe.study.arms import MATCH_SUBJECT, OUTSIDE_RIVALS
from causalprobe.study.wording.reasons import Lacks


def _unmatched(e: Evidence, rival: str, margin: float) -> Reason | None:
    """A shorter move would lose for that reason alone. A table without the length is trusted."""
    length = "delta_hidden" if rival in OUTSIDE_RIVALS else "delta"
    if length not in e.means.values:
        return None
    both = paired(*(e.values(length, arm)[None] for arm in (MATCH_SUBJECT, rival)))
    own, other = map(e.average, both)
    if abs(own - other) > (margin + TIE) * own:
        return Reason(Lacks.MATCHED_RIVAL, own=own, rival=other)
    return None


def ratio_over(e: Evidence, rival: str, margins: Margins) -> Ratio:
    """`match-subject`'s gap over the rival's."""
    ratio = e.ratio(e.gap(MATCH_SUBJECT), e.gap(rival), f"the gap under {rival}")
    return replace(ratio, problem=ratio.problem or _unmatched(e, rival, margins.delta))


def _against(e: Evidence, rival: str, radii: Radii, margins: Margins) -> Outcome:
    return of_ratio(e, e.gap(MATCH_SUBJECT), e.gap(rival), ratio_over(e, rival, margins), margins)


def _decide(o: Outcome, margins: Margins) -> tuple[Change, Reason]:
    return decide_gap(o, margins, "the rival's")


RIVAL = Rule("rival", lambda e: e.rivals, _against, _decide)
