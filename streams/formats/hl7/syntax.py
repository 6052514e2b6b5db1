"""From bytes to segments: framing, batches, character sets, delimiters and escapes."""

import re
from collections.abc import Iterator
from itertools import chain, islice, pairwise
from typing import Final

from ardswatch.streams.formats.outcome import Refused

MAX_BATCH_MESSAGES: Final = 10_000
STANDARD_START: Final = b"MSH|^~\\&|"
BOM: Final = b"\xef\xbb\xbf"
_PADDING = b" \t\r\n\x00\x0b\x1a\x1c"
_DELIMITER = rb"[!-/:-@\[-`{-~]"
# At the start of a line, or with the usual delimiters anywhere, as when files with no final line end are joined.
MESSAGE_START: Final = re.compile(
    rb"MSH(?:\|\^~\\&#?\||(?:(?<=[\r\n\x00\x0b\x1c\xbf]MSH)|(?<![\s\S]MSH))%s{3})" % _DELIMITER
)
_BETWEEN_FRAME_BYTES = re.compile(rb"[^\x0b\x1c]+")
_BATCH_SEGMENT = re.compile(rb"(?:^|[\r\n])(?:\xef\xbb\xbf)?[FB](?:HS|TS)(?:%s[^\r\n]*|(?=[\r\n]|$))" % _DELIMITER)
_FIRST_LINE = re.compile(rb"[^\r\n]*")
_DECLARATION = re.compile(r"MSH([^\w\s])([^\w\s]{2,5}?)\1")
_SEGMENT_AFTER_LF = re.compile(r"\n(?=[A-Z][A-Z0-9]{2}\|)")
_SEGMENT_START = re.compile(r"\s*[A-Z][A-Z0-9]{2}\|")
_FREE_TEXT = re.compile(r"NTE\||OBX\|[^|]*\|(?:TX|FT|ST)\|(?:[^|]*\|){2}[^|]*\n")
_ESCAPE = re.compile(r"\\([^\\]{0,4096})\\")
_ESCAPED = {"F": "|", "S": "^", "R": "~", "E": "\\", "T": "&", "P": "#", "H": "", "N": ""}
_ESCAPES = {ord(character): f"\\{letter}\\" for letter, character in list(_ESCAPED.items())[:5]} | {
    control: f"\\X{control:02X}\\" for control in range(32)
}
_CHARSETS = {
    **dict.fromkeys(("", "ASCII", "USASCII", "ISOIR6", "UNICODE", "UNICODEUTF8", "UTF8"), "utf-8"),
    **{f"{iso}8859{part}": f"iso8859-{part}" for iso in ("", "ISO") for part in (*range(1, 10), 13, 15)},
    **{f"{name}{page}": f"cp{page}" for name in ("CP", "WINDOWS") for page in range(1250, 1259)},
    **dict.fromkeys(("ISOIR87", "ISOIR159"), "iso2022_jp_2"),
    "LATIN1": "iso8859-1",
    "ISOIR100": "iso8859-1",
    "ISOIR14": "shift_jis",
    "GB180302000": "gb18030",
    "GB18030": "gb18030",
    "KSX1001": "euc_kr",
    "BIG5": "big5",
}


def split_messages(raw: bytes) -> Iterator[bytes]:
    r"""The messages of a batch or a capture, bare. Anything else in it is yielded too, to be refused.

    >>> list(split_messages(b"BHS|^~\\&\rMSH|^~\\&|A\r\x1c\r\x0bMSH|^~\\&|B\nBTS|2\n"))
    [b'MSH|^~\\&|A', b'MSH|^~\\&|B']
    """
    starts = chain([0], (found.start() for found in MESSAGE_START.finditer(raw)), [len(raw)])
    for start, end in pairwise(starts):
        for piece in _BETWEEN_FRAME_BYTES.finditer(raw, start, end):
            bare = _BATCH_SEGMENT.sub(b"", piece[0].strip(_PADDING).removesuffix(BOM)).strip(_PADDING)
            if bare.removeprefix(BOM):
                yield bare


def split_batch(raw: bytes) -> list[bytes]:
    """The messages of one record or frame."""
    messages = list(islice(split_messages(raw), MAX_BATCH_MESSAGES + 1))
    if len(messages) > MAX_BATCH_MESSAGES:
        raise Refused("too_large", f"and a batch may hold {MAX_BATCH_MESSAGES:,} messages")
    if not messages and b"HS" not in raw:  # a batch may well be empty
        raise Refused("no_header", "it is empty")
    return messages


def is_one_bare_message(raw: bytes) -> bool:
    """Nearly all traffic is, and needs no splitting."""
    return raw.startswith(STANDARD_START) and raw.find(b"MSH", 9) < 0 and 0x1C not in raw and 0x0B not in raw


def first_line(raw: bytes) -> bytes:
    return _FIRST_LINE.match(raw)[0]  # type: ignore[index]


def charset_of(declared: str) -> str:
    """Python's name for MSH-18. Where it repeats, the last is the one that the message switches to."""
    try:
        return _CHARSETS[re.sub(r"[^A-Z0-9]", "", declared.rpartition("~")[2].upper())]
    except KeyError:
        raise Refused("unknown_charset", "MSH-18") from None


def with_standard_delimiters(text: str) -> str:
    r"""Rewrite a message, or its first line, in the usual delimiters, so that nothing else need know of others.

    >>> with_standard_delimiters("MSH!@*?$!A@B|C?F?")
    'MSH|^~\\&|A^B\\F\\C!'
    """
    if not (declared := _DECLARATION.match(text)):
        raise (
            Refused("malformed", "MSH-1 and MSH-2 must give the delimiters") if text[:3] == "MSH" else _no_header(text)
        )
    # A message that was pasted from a program's source has its backslash doubled.
    own = (declared[1] + declared[2].replace("\\\\", "\\"))[:5]
    if len(set(own)) < len(own):
        raise Refused("malformed", "the delimiters in MSH-1 and MSH-2 must all differ")
    body = text[declared.end() :]
    if own != "|^~\\&":
        table = {key: escaped for key, escaped in _ESCAPES.items() if key >= 32} | str.maketrans(
            own, "|^~\\&"[: len(own)]
        )
        named = dict(zip("FSRET", own, strict=False))
        mark = re.escape(own[3]) if len(own) > 3 else "(?!)"
        # Odd pieces are the insides of escape sequences. Those for a delimiter mean the message's own.
        pieces = re.split(rf"{mark}([\w.+ -]{{1,4096}}){mark}", body)
        body = "".join(
            (escape(named[piece]) if piece in named else f"\\{piece}\\") if index % 2 else piece.translate(table)
            for index, piece in enumerate(pieces)
        )
    return "MSH|^~\\&|" + body


def _no_header(text: str) -> Refused:
    is_utf16 = "\x00" in text[:4] and text.replace("\x00", "").lstrip("\ufffd\xff\xfe")[:1] in tuple("MFB{[")
    return Refused("unknown_charset", "this is UTF-16: save it as UTF-8") if is_utf16 else Refused("no_header")


def split_segments(text: str) -> list[str]:
    r"""Segments end as the first one does. After CR ends, a bare LF in free text is part of the text.

    >>> split_segments("MSH|a\r\nNTE|b\nPID|c\rOBR|d\nOBX|e"), split_segments("MSH|a\nOBX|1|TX|||b\nc||\nPID|d\r")
    (['MSH|a', 'NTE|b\nPID|c', 'OBR|d', 'OBX|e'], ['MSH|a', 'OBX|1|TX|||b\nc||', 'PID|d'])
    """
    if "\n" not in text:
        return text.split("\r")
    if 0 <= text.find("\r") <= text.find("\n") + 1:
        pieces = (piece.strip("\n") for piece in text.split("\r"))
        lines = [
            line
            for piece in pieces
            for line in (_SEGMENT_AFTER_LF.split(piece) if "\n" in piece and not _FREE_TEXT.match(piece) else [piece])
        ]
    else:
        lines = text.replace("\r", "\n").split("\n")
    # A line that is no segment carries on the report that was broken off before it.
    segments: list[list[str]] = []
    in_text = False
    for line in filter(None, lines):
        if in_text and not _SEGMENT_START.match(line):
            segments[-1].append(line.rstrip("\n"))
        else:
            segments.append([line.rstrip("\n")])
            in_text = line.startswith("OBX|") and line.count("|") == 5 and line.split("|")[2] in ("TX", "FT")
    return ["\n".join(segment) for segment in segments]


def unescape(text: str, charset: str = "utf-8") -> str:
    r"""For text that has been split as far as it will be.

    >>> unescape(r"a \T\ b\.br\\XFC\ ", "latin-1")
    'a & b\nü '
    """
    if "\\" not in text:
        return text

    def replace(sequence: re.Match[str]) -> str:
        inside = sequence[1]
        if inside in _ESCAPED:
            return _ESCAPED[inside]
        if inside.startswith("."):
            return "\n" if inside[1:3].lower() in ("br", "sp", "ce") else " "
        try:
            return bytes.fromhex(inside[1:]).decode(charset, "replace") if inside[:1] == "X" else sequence[0]
        except ValueError:
            return sequence[0]

    return _ESCAPE.sub(replace, text)


def escape(text: str) -> str:
    r"""
    >>> print(escape("a|b\rc"))
    a\F\b\X0D\c
    """
    return text.translate(_ESCAPES)


def parts(field: str, count: int, charset: str = "utf-8", separator: str = "^") -> list[str]:
    """Exactly `count` components of a field, as plain text."""
    found = [unescape(part.strip(), charset) for part in field.split(separator, count)[:count]]
    return found + [""] * (count - len(found))


def at(fields: list[str], index: int) -> str:
    """Senders leave off the empty fields at a segment's end."""
    return fields[index] if index < len(fields) else ""
