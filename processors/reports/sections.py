"""Find the sentences in which a report says what was seen."""

import re
from collections.abc import Iterator

_NOT_SEEN = (
    r"(?:clinical |patient |relevant |provided |additional )?(?:indications?|history|hx|information|details|data)"
    r"|clinical(?: question| diagnosis)?|reason(?: for \w+(?: \w+)?)?|(?:underlying )?medical condition|question"
    r"|(?:admitting|admission|referring|working) diagnosis|(?:signs and )?symptoms|comparisons?(?: \w+)?|technique"
    r"|exam(?:ination)?|procedure|study|recommendations?|notification|(?:prior|previous) (?:report|findings|impression)"
)
_SEEN = r"findings?(?: and impression)?|impressions?|conclusions?|opinion|interpretation|report|results?|addendum"
_PARTS = r"lungs?(?: and pleura|/pleura| parenchyma)?|pleura|heart|mediastinum|(?:lines and )?tubes|bones|chest"
_HEADER = re.compile(
    rf"(?:^[ \t#*]{{0,20}}(?=[a-z ]{{4,40}}(?:\*{{0,2}}[ \t]{{0,20}}$| - ))|\b(?=[a-z/() ]{{2,40}}\*{{0,2}}:))"
    rf"(?:(?P<not_seen>{_NOT_SEEN})|(?P<seen>{_SEEN})|(?<!right )(?<!left )(?<!both )(?P<part>{_PARTS}))(?:\(s\))?"
    r"\*{0,2}[ \t]{0,20}(?::\*{0,2}|$|- )",
    re.IGNORECASE | re.MULTILINE,
)
_BLANK_LINE = re.compile(r"\n[ \t]*\n")
_SENTENCE_END = re.compile(
    r"(?<!\bvs)(?<!\bapprox)(?<!\bbilat)(?<!\b[lr]t)(?<!\be\.g)(?<!\be)\.(?!\d)|[!\n]", re.IGNORECASE
)
_LIST_MARK = re.compile(r"^(?:[-*•]|\d\d?[.)](?!\d))\s*")
_RUNS_ON = re.compile(
    r"(?:[,:]|\b(?:no|not|of|or|and|the|in|with|without|is|are|has|have|to|for|both|bilateral|left|right))$",
    re.IGNORECASE,
)
_REFERS_BACK = re.compile(
    r"(?:this|these|they|superimposed|underlying|(?:the )?(?:findings?|appearances?))\b", re.IGNORECASE
)
_WRAPPED_FROM_CHARACTERS = 55


def sections(text: str) -> Iterator[tuple[str, str]]:
    """Each section that describes the study, under its header in lower case. An indication is not a finding.

    >>> list(sections("History: ARDS? Findings: Clear lungs."))
    [('findings', 'Clear lungs.')]
    """
    text = "\n".join(text.splitlines())
    headers = list(_HEADER.finditer(text))
    ends = [*(header.start() for header in headers), len(text)]
    if preamble := text[: ends[0]].strip():
        yield "", preamble
    last_seen = max((header.start() for header in headers if not header["not_seen"]), default=-1)
    last_findings = max((h.start() for h in headers if (h["seen"] or "").lower().startswith("finding")), default=-1)
    for header, end in zip(headers, ends[1:], strict=True):
        body = text[header.end() : end].strip()
        if not header["not_seen"]:
            yield (header["seen"] or header["part"]).lower(), body
        elif last_seen < 0 and header["not_seen"].lower().startswith(("exam", "study")):
            yield "", body
        elif header.start() > last_findings:
            # Findings often follow with no header of their own.
            nothing_else = last_seen < 0 and end == len(text)
            is_one_line = nothing_else or header["not_seen"].lower().startswith(("comparison", "technique"))
            gap = _BLANK_LINE.search(body) or (is_one_line and re.search("\n", body))
            if gap := gap or (nothing_else and _SENTENCE_END.search(body)):
                yield "", body[gap.end() :]


def sentences(body: str) -> list[str]:
    """A sentence that refers back, as with `This` or `Superimposed`, is kept with the one before it."""
    found: list[list[str]] = []
    text, start = _unwrap(body), 0
    for end in [*(match.end() for match in _SENTENCE_END.finditer(text)), len(text)]:
        sentence, start = " ".join(text[start:end].split()), end
        if found and _REFERS_BACK.match(sentence):
            found[-1].append(sentence)
        elif len(sentence) > 2:
            found.append([sentence])
    return [" ".join(parts) for parts in found]


def _unwrap(body: str) -> str:
    """Keep the line breaks that end a statement, and drop those that only wrap one."""
    pieces, previous, is_punctuated = [], "", "." in body
    for line in map(str.strip, body.split("\n")):
        is_long = len(previous) >= _WRAPPED_FROM_CHARACTERS
        wraps = _RUNS_ON.search(previous[-10:]) or (
            (is_long or is_punctuated) if line[:1].islower() else (is_long and line[:2].isupper())
        )
        pieces += [
            " " if line and previous and wraps and not _LIST_MARK.match(line) else "\n",
            _LIST_MARK.sub("", line),
        ]
        previous = line
    return "".join(pieces)
