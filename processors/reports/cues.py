"""Turn a sentence into the lexicon's cues. A few cues depend on the words beside them."""

import re

from ardswatch.processors.reports.lexicon import OUTSIDE_LUNGS, Cue, Kind, phrase_tree, respelled

_WORD = re.compile(r"[a-z0-9]+|[,;/(?&]|\.(?= )")
_CONTRACTED_NOT = re.compile(r"(?<=\bcan)['’]t\b|(?<!\bca)n['’]t\b")
PLAIN = {Kind.NOTHING, Kind.FILLER}
_NOT_LUNG = {OUTSIDE_LUNGS, "adenopathy", "pleural thickening", "low volumes"}
UNKNOWN, _START = Cue(Kind.NOTHING, "", ""), Cue(Kind.FILLER, "", "")


def cues(text: str) -> list[Cue]:
    """The lexicon's phrases in a text, with one cue of the kind `NOTHING` for each run of other words."""
    text = text.lower()
    words = [*_WORD.findall(_CONTRACTED_NOT.sub(" not", text) if "'t" in text or "’t" in text else text), "$", " "]
    tree, found = phrase_tree(), [_START]
    words = [word if word in tree else respelled(word) for word in words]
    start, last = 0, len(words) - 1
    while start < last:
        cue, end, branch = UNKNOWN, start + 1, tree.get(words[start])
        start = end
        while branch:
            if "" in branch:
                cue, start = branch[""], end
            branch = branch.get(words[end])
            end += 1
        if cue.concept:  # only findings have one
            if found[-1].words == "both" and words[start] == "and":
                found.pop()  # `both atelectasis and pneumonia` names no side
            elif _links_to_cause(found) and is_not_counted(cue):
                found.append(Cue(Kind.EXPLAINS, "", ""))
        elif cue is not UNKNOWN and cue.kind is Kind.CHANGE:
            cue = _change(found)
        if cue is not found[-1] or cue is not UNKNOWN:
            found.append(cue)
    return found[1:]


def is_not_counted(cue: Cue) -> bool:
    return cue.kind is Kind.EXCLUDED or cue.concept in _NOT_LUNG


def _links_to_cause(before: list[Cue]) -> bool:
    """As in `haziness from effusions` and `the opacities are atelectatic`."""
    return before[-1].words == "from" or (before[-1].words in ("is", "are") and before[-2].kind is Kind.OPACITY)


def _change(before: list[Cue]) -> Cue:
    """`No convincing change in` denies the change, and not what follows. Takes the denial off `before`."""
    for at in range(len(before) - 1, max(len(before) - 5, 0), -1):
        if before[at].kind in (Kind.NO, Kind.NO_NEW):
            del before[at:]
            return Cue(Kind.UNCHANGED, "", "no change")
        if before[at].kind not in (*PLAIN, Kind.AFFIRMS):
            break
    return UNKNOWN
