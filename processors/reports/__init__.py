"""Decide whether a radiology report describes opacities in both lungs."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

from ardswatch.processors.errors import InputError
from ardswatch.processors.reports.cues import cues
from ardswatch.processors.reports.lexicon import Cue, Kind
from ardswatch.processors.reports.mentions import Mention, Stance, denies, mentions
from ardswatch.processors.reports.sections import sections, sentences

Verdict: TypeAlias = Literal["present", "absent", "uncertain"]

LONGEST_REPORT_CHARACTERS = 200_000
_LONGEST_EVIDENCE_CHARACTERS = 600
_PROBABILITIES = {"present": 1.0, "uncertain": 0.5, "absent": 0.0}
_OPACITIES = (Kind.OPACITY, Kind.BOTH_LUNGS)
_BOTH = frozenset({Kind.LEFT, Kind.RIGHT})


class Report(NamedTuple):
    bilateral: Verdict
    evidence: str
    cardiac_hint: str
    concepts: tuple[str, ...]
    """Findings such as `effusion`, `bilateral effusion` and `no effusion`."""

    @property
    def probability(self) -> float:
        return _PROBABILITIES[self.bilateral]


class _Said(NamedTuple):
    sentence: str
    mention: Mention


def read_report(text: str) -> Report:
    """
    >>> read_report("No improvement in bilateral infiltrates. Mild cardiomegaly.")[:3]
    ('present', 'No improvement in bilateral infiltrates.', 'cardiomegaly')
    >>> read_report("INDICATION: ARDS. FINDINGS: The bilateral opacities have resolved.").bilateral
    'absent'
    """
    if len(text) > LONGEST_REPORT_CHARACTERS:
        raise InputError(f"the report is longer than {LONGEST_REPORT_CHARACTERS:,} characters")
    said: list[_Said] = []
    addenda: list[_Said] = []
    non_committal, is_blank = "", True
    for header, body in sections(text):
        for sentence in sentences(body):
            found = cues(sentence)
            (addenda if header == "addendum" else said).extend(_Said(sentence, one) for one in mentions(found))
            is_blank = False
            if any(cue.kind in (Kind.UNCHANGED, Kind.NO_NEW, Kind.UNSEEN) for cue in found):
                non_committal = non_committal or sentence
    if is_blank:
        return Report("uncertain", "", "", ())
    corrects = any(mention.cue.kind in _OPACITIES and Kind.BOTH in mention.sides for _, mention in addenda)
    verdict, evidence = _decide(addenda if corrects else said + addenda, non_committal)
    stated = [mention for _, mention in said + addenda if mention.stance is not Stance.UNSAID]
    hints = {m.cue.concept: m.cue.words for m in stated if m.cue.kind is Kind.CARDIAC and m.stance is not Stance.DENIED}
    concepts = tuple(sorted({concept for mention in stated for concept in _concepts(mention)}))
    return Report(verdict, evidence[:_LONGEST_EVIDENCE_CHARACTERS], ", ".join(hints.values()), concepts)


def is_denied(before: str, after: str) -> bool:
    """Whether a sentence denies the finding that stands between these two parts of it.

    >>> is_denied("No effusion or", "is seen."), is_denied("No change in the", "")
    (True, False)
    """
    finding = Cue(Kind.OTHER, "asked about", "")
    return denies([*cues(f"{before} finding")[:-1], finding, *cues(after)], finding)


def _concepts(mention: Mention) -> Iterator[str]:
    if mention.stance is Stance.DENIED:
        yield f"no {mention.cue.concept}"
    else:
        yield mention.cue.concept
        if mention.cue.kind in (Kind.OPACITY, Kind.EXCLUDED) and _lungs(mention) == _BOTH:
            yield f"bilateral {mention.cue.concept}"


def _lungs(mention: Mention) -> frozenset[Kind]:
    if Kind.BOTH in mention.sides:
        return _BOTH
    named = mention.sides & _BOTH
    is_wide = mention.cue.kind is Kind.BOTH_LUNGS or Kind.WIDESPREAD in mention.sides
    return (
        _BOTH if is_wide and Kind.FOCAL not in mention.sides and (not named or Kind.MOSTLY in mention.sides) else named
    )


def _covering(opacities: list[_Said]) -> str:
    """The sentence, or the two, that put an opacity in each lung."""
    for sentence, mention in sorted(opacities, key=lambda said: said.mention.cue.kind is not Kind.OPACITY):
        if _lungs(mention) == _BOTH:
            return sentence
    firsts = {lung: at for at, (_, mention) in reversed(list(enumerate(opacities))) for lung in _lungs(mention)}
    found = dict.fromkeys(opacities[at].sentence for at in sorted(firsts.values()))
    return " ".join(found) if len(firsts) == len(_BOTH) else ""


def _decide(said: list[_Said], non_committal: str) -> tuple[Verdict, str]:
    opacities = [one for one in said if one.mention.cue.kind in _OPACITIES]
    if all(mention.cue.concept == "similar" or mention.stance is Stance.DENIED for _, mention in opacities):
        opacities = [one for one in opacities if one.mention.cue.concept != "similar"]
    # Opacities at the bases are often described in the findings and explained only in the impression.
    basal = [mention for _, mention in opacities if mention.is_basal and mention.cue.concept == "opacity"]
    explanations = {_lungs(mention): mention.explained for mention in basal if mention.explained}
    for mention in basal:
        mention.explained = explanations.get(_lungs(mention))
    possible = [
        one
        for one in opacities
        if one.mention.stance in (Stance.AFFIRMED, Stance.HEDGED) and one.mention.explained is not Stance.AFFIRMED
    ]
    certain = [one for one in possible if one.mention.stance is Stance.AFFIRMED and not one.mention.explained]
    if evidence := _covering(certain):
        return "present", evidence
    if evidence := _covering(possible):
        return "uncertain", evidence
    for sentence, mention in said:  # a cause that implies opacities, with no word for them
        if (
            mention.cue.concept == "aspiration"
            and mention.stance is Stance.AFFIRMED
            and Kind.BOTH in mention.sides
            and not opacities
        ):
            return "uncertain", sentence
    if not any(_lungs(mention) for _, mention in possible):
        for sentence, mention in possible:
            if Kind.SCATTERED in mention.sides and Kind.FOCAL not in mention.sides:
                return "uncertain", sentence
    about_lungs = [
        one
        for kinds in (_OPACITIES, (Kind.EXCLUDED,), (Kind.NORMAL,))
        for one in said
        if one.mention.cue.kind in kinds and one.mention.stance is not Stance.UNSAID
    ]
    if not about_lungs and non_committal:  # such as "no change": unknown is not normal
        return "uncertain", non_committal
    return "absent", next((sentence for sentence, _ in possible + about_lungs), "")
