"""What one sentence mentions: on which side, and whether it is affirmed, hedged or denied.

A sentence is cut into clauses at words such as `but`, and a clause into phrases at commas and conjunctions.
Each rule is one pass over the phrases.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import pairwise

from ardswatch.processors.reports.cues import PLAIN, UNKNOWN, is_not_counted
from ardswatch.processors.reports.lexicon import Cue, Kind

_FINDINGS = {Kind.OPACITY, Kind.BOTH_LUNGS, Kind.EXCLUDED, Kind.CAUSE, Kind.CARDIAC, Kind.OTHER, Kind.NORMAL}
_NAMED_SIDES = {Kind.LEFT, Kind.RIGHT, Kind.BOTH}
_SIDES = _NAMED_SIDES | {Kind.WIDESPREAD, Kind.SCATTERED, Kind.FOCAL}
_JOINS = {Kind.COMMA, Kind.AND, Kind.OR, Kind.WITH, Kind.EXPLAINS, Kind.CAUSES}
_OPENS_SCOPE = {Kind.NO, Kind.NO_NEW, Kind.QUESTION, Kind.MAYBE, Kind.LIKELY}
_CLOSES_SCOPE = {Kind.GONE, Kind.MAYBE_AFTER}
_STATES = {Kind.AFFIRMS, Kind.BACK, Kind.UNCHANGED, Kind.VERB}


class Stance(Enum):
    AFFIRMED = auto()
    HEDGED = auto()
    DENIED = auto()
    UNSAID = auto()  # asked about, or denied only of what is new


@dataclass(slots=True)
class Mention:
    cue: Cue
    sides: frozenset[Kind]
    stance: Stance
    is_basal: bool = False
    explained: Stance | None = None
    """How firmly the sentence puts an opacity down to nothing but effusion, collapse or nodules."""


@dataclass(slots=True)
class _Phrase:
    join: Kind | None
    findings: list[Cue] = field(default_factory=list)
    kinds: set[Kind] = field(default_factory=set)
    sides: set[Kind] = field(default_factory=set)
    side_comes_last: bool = False
    side_is_subject: bool = False
    has_other_words: bool = False
    is_basal: bool = False
    denies_change: bool = False
    closing_words: str = ""
    stance: Stance = Stance.AFFIRMED

    def qualify(self, kind: Kind, words: str) -> None:
        self.kinds.add(kind)
        self.is_basal = self.is_basal or words.startswith(("bas", "bibas"))
        if kind in _SIDES:
            if kind in _NAMED_SIDES and Kind.MOSTLY in self.kinds and not self.sides & _NAMED_SIDES:
                self.sides.add(Kind.MOSTLY)
            self.sides.add(kind)
            self.side_comes_last = bool(self.findings)
        elif kind in _CLOSES_SCOPE:
            self.closing_words = words
        elif kind is Kind.ONLY:
            self.sides.clear()
        elif kind is Kind.UNCHANGED:
            self.denies_change = words.startswith(("no ", "without "))
        elif kind is Kind.VERB:
            self.side_is_subject = bool(self.sides)

    @property
    def stands_alone(self) -> bool:
        """As `both lungs are well expanded` does, which says nothing of a finding before it."""
        return self.side_is_subject and (self.has_other_words or Kind.WIDESPREAD in self.sides)

    def sides_after(self, earlier: Iterable[Kind]) -> set[Kind]:
        """What has recurred is where it was before, unless a side is named."""
        return self.sides or set(earlier if Kind.BACK in self.kinds and not self.has_other_words else ())


def mentions(sentence: Iterable[Cue]) -> list[Mention]:
    found: list[Mention] = []
    for clause in _clauses(sentence):
        _apply_leading_cues(clause)
        _apply_trailing_cues(clause)
        _attach_lone_sides(clause)
        here = _explain(clause) or _elliptic(clause, found[-1:])
        if found and here and here[0].stance is Stance.HEDGED and here[0].cue.kind is Kind.OPACITY:
            here[0].sides = here[0].sides or found[-1].sides  # `bibasilar atelectasis, but pneumonia is possible`
        found += here
    return found


def denies(sentence: Iterable[Cue], finding: Cue) -> bool:
    for clause in _clauses(sentence):
        for phrase in clause:
            if finding in phrase.findings:
                _apply_leading_cues(clause)
                _apply_trailing_cues(clause)
                return phrase.stance is Stance.DENIED
    return False


def _clauses(sentence: Iterable[Cue]) -> list[list[_Phrase]]:
    clauses = [[phrase := _Phrase(None)]]
    for cue in sentence:
        kind = cue.kind
        if kind in PLAIN:
            phrase.has_other_words = phrase.has_other_words or kind is UNKNOWN.kind
        elif kind in _JOINS:
            clauses[-1].append(phrase := _Phrase(kind))
        elif kind in _FINDINGS:
            phrase.findings.append(cue)
        elif kind is Kind.BUT:
            clauses.append([phrase := _Phrase(None)])
        else:
            if kind is Kind.RESOLVED:
                kind = Kind.GONE if phrase.findings or Kind.VERB in phrase.kinds else Kind.NO
            elif cue.words == "?" and not phrase.findings:
                kind = Kind.MAYBE
            if kind in _OPENS_SCOPE and phrase.findings:
                clauses[-1].append(phrase := _Phrase(Kind.COMMA))
            phrase.qualify(kind, cue.words)
    return clauses


def _apply_leading_cues(clause: list[_Phrase]) -> None:
    """`No` and `possible` reach along a list, and stop where a new statement begins."""
    or_follows = [False]
    for phrase in reversed(clause[1:]):
        or_follows.append(phrase.join is Kind.OR or (or_follows[-1] and not phrase.kinds & _OPENS_SCOPE))
    stance, has_object = Stance.AFFIRMED, False
    for phrase, in_list in zip(clause, reversed(or_follows), strict=True):
        if has_object and _starts_statement(phrase, in_list):
            stance = Stance.AFFIRMED
        if phrase.kinds & _OPENS_SCOPE:
            has_object = False
        if Kind.NO in phrase.kinds:
            stance = Stance.DENIED
        elif phrase.kinds & {Kind.NO_NEW, Kind.QUESTION}:
            stance = Stance.UNSAID
        elif Kind.MAYBE in phrase.kinds and stance is Stance.AFFIRMED:
            stance = Stance.HEDGED
        phrase.stance = stance
        is_unknown_object = phrase.has_other_words and not phrase.kinds & {Kind.WIDESPREAD, Kind.AFFIRMS}
        has_object = has_object or bool(phrase.findings) or is_unknown_object


def _starts_statement(phrase: _Phrase, in_list: bool) -> bool:
    if phrase.join is Kind.WITH:
        return True
    if phrase.join is Kind.COMMA and in_list:
        return bool(phrase.kinds & {Kind.UNCHANGED, Kind.VERB, Kind.MAYBE}) or {Kind.AFFIRMS, Kind.BOTH} <= phrase.kinds
    if phrase.join is Kind.COMMA:
        return bool(phrase.kinds & (_STATES | _NAMED_SIDES | {Kind.WIDESPREAD, Kind.MAYBE, Kind.LIKELY}))
    return phrase.join is Kind.AND and bool(phrase.kinds & _STATES)


def _apply_trailing_cues(clause: list[_Phrase]) -> None:
    """`Have resolved` and `cannot be excluded` reach back over their subject, which may be a list."""
    stance, is_singular, in_list, has_subject = None, False, False, False
    for phrase in reversed(clause):
        if phrase.closing_words:
            stance = Stance.DENIED if Kind.GONE in phrase.kinds else Stance.HEDGED
            is_singular, in_list, has_subject = phrase.closing_words.startswith(("has ", "is ", "was ")), False, False
        elif Kind.VERB in phrase.kinds or (has_subject and phrase.kinds & {Kind.UNCHANGED}):
            stance = None
        if stance is None:
            continue
        if phrase.stance is Stance.AFFIRMED or stance is Stance.DENIED:
            phrase.stance = stance
        has_subject = has_subject or bool(phrase.findings)
        in_list = in_list or phrase.join is Kind.OR or (phrase.join is Kind.AND and not is_singular)
        if has_subject and not (in_list and phrase.join in (Kind.AND, Kind.OR, Kind.COMMA)):
            stance = None


def _attach_lone_sides(clause: list[_Phrase]) -> None:
    """As in `right and left lower lobe opacities` and `opacities in the right apex and left base`."""
    last_finding = max((at for at, phrase in enumerate(clause) if phrase.findings), default=-1)
    previous: _Phrase | None = None
    waiting: set[Kind] = set()
    for at, phrase in enumerate(clause):
        if phrase.findings:
            if phrase.join is Kind.WITH and phrase.sides & _NAMED_SIDES and Kind.VERB in clause[at - 1].kinds:
                waiting = set()  # `both lungs are well expanded, with an opacity in the lingula`
            phrase.sides |= waiting
            previous, waiting = phrase, set()
        elif not phrase.has_other_words or phrase.kinds & {Kind.PLACE, Kind.FOCAL, Kind.WIDESPREAD}:
            following = clause[min(at + 1, last_finding)]
            opens_next = at < last_finding and following.join is Kind.AND and bool(following.sides)
            if previous is None or (opens_next and not previous.side_comes_last and phrase.join is not Kind.COMMA):
                waiting |= phrase.sides
            elif phrase.stands_alone:
                continue
            elif phrase.stance is previous.stance or phrase.stance is Stance.HEDGED:
                previous.sides |= phrase.sides
            elif phrase.stance is Stance.AFFIRMED and previous.stance is Stance.DENIED:
                phrase.findings = previous.findings[-1:]  # `has resolved on the left and persists on the right`
                phrase.sides = phrase.sides_after(previous.sides)
    stated = [phrase for phrase in clause if phrase.findings]
    for before, after in pairwise(stated):
        is_either = after.join is Kind.OR and not before.denies_change  # `no change in A or B` has both
        if is_either and before.findings[-1].kind in (Kind.EXCLUDED, Kind.CAUSE):
            after.stance = Stance.HEDGED if after.stance is Stance.AFFIRMED else after.stance
        elif is_either and after.findings[0].kind is Kind.EXCLUDED and before.stance is Stance.AFFIRMED:
            before.stance = Stance.HEDGED
        if after.join in (Kind.AND, Kind.OR) and not before.sides and after.side_comes_last:
            before.sides = after.sides
        elif _shares_side(before, after):
            after.sides = after.sides | before.sides


def _shares_side(before: _Phrase, after: _Phrase) -> bool:
    """As in `bibasilar atelectasis or pneumonia`. Oedema beside a left effusion is still in both lungs."""
    if after.sides - {Kind.SCATTERED} or before.findings[-1].kind in (Kind.OTHER, Kind.NORMAL, Kind.CARDIAC):
        return False
    is_alternative = after.join in (Kind.OR, Kind.EXPLAINS) or after.stance is Stance.HEDGED
    if after.findings[0].kind is Kind.BOTH_LUNGS:
        explains = before.findings[-1].kind is Kind.OPACITY and (is_alternative or Kind.LIKELY in after.kinds)
        return after.join is Kind.OR or (explains and after.join is not Kind.AND)
    return is_alternative or after.join is not Kind.COMMA


def _explain(clause: list[_Phrase]) -> list[Mention]:
    """Read `opacities, likely atelectasis`: what follows the link explains the opacities that stand before it."""
    found: list[Mention] = []
    subjects: list[Mention] = []
    causes: list[Mention] = []
    linked, is_firm = False, True
    for phrase, following in zip(clause, [*clause[1:], _Phrase(None)], strict=True):
        guesses = bool(phrase.kinds & {Kind.MAYBE, Kind.LIKELY})
        if linked and causes and phrase.kinds & _NAMED_SIDES and phrase.join in (Kind.COMMA, Kind.AND, Kind.WITH):
            _settle(subjects, causes, is_firm)
            subjects, causes, linked, is_firm = [], [], False, True
        is_gloss = (phrase.join is Kind.COMMA or following.join is Kind.EXPLAINS) and not phrase.kinds & _NAMED_SIDES
        if subjects and (phrase.join is Kind.EXPLAINS or (guesses and is_gloss)):
            linked, is_firm = True, is_firm and not guesses
        here = [Mention(cue, frozenset(phrase.sides), phrase.stance, phrase.is_basal) for cue in phrase.findings]
        if phrase.join is Kind.CAUSES:
            _settle(here, found[-1:], is_firm=phrase.stance is Stance.AFFIRMED)
        elif linked and not here and not causes and following.join is not Kind.EXPLAINS:
            if phrase.has_other_words or Kind.UNCHANGED in phrase.kinds:  # not a cause that the lexicon has
                subjects = []
        elif linked:
            causes += here
        elif here:
            subjects = [mention for mention in here if mention.cue.kind is Kind.OPACITY]
        found += here
    _settle(subjects, causes, is_firm)
    return found


def _elliptic(clause: list[_Phrase], earlier: list[Mention]) -> list[Mention]:
    """The second half of `the opacity has cleared on the left but persists on the right`."""
    lone = [each for each in clause if each.kinds & _STATES and not (each.has_other_words or each.stands_alone)]
    phrase = next((each for each in lone if each.sides or Kind.BACK in each.kinds), None)
    if phrase is None:
        return []
    return [Mention(mention.cue, frozenset(phrase.sides_after(mention.sides)), phrase.stance) for mention in earlier]


def _settle(subjects: list[Mention], causes: list[Mention], is_firm: bool) -> None:
    offered = [cause for cause in causes if cause.stance in (Stance.AFFIRMED, Stance.HEDGED)]
    if offered and all(is_not_counted(cause.cue) for cause in offered):
        for subject in subjects:
            subject.explained = Stance.AFFIRMED if is_firm else Stance.HEDGED
