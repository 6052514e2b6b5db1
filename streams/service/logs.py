"""Logs as one JSON object a line on stderr, with no patient data at any level.

Our own messages hold none by rule. A library may put anything in its message or its exceptions, so those are cut
down to what is constant: the format string, the exception's type, and the places in the code.
"""

import json
import logging
import os
import sys
import threading
import traceback
from datetime import UTC, datetime
from typing import Any

from ardswatch.processors.errors import InputError

_STANDARD = {*logging.makeLogRecord({}).__dict__, "message", "asctime"}
_QUOTABLE = ("ardswatch", "aiokafka", "kafka")  # from warnings up, the Kafka clients speak only of brokers and topics
_log = logging.getLogger("ardswatch")


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
        }
        package = record.name.partition(".")[0]
        if package == "ardswatch":
            line["message"] = record.getMessage()
            line |= {key: value for key, value in record.__dict__.items() if key not in _STANDARD}
        elif package in _QUOTABLE and record.levelno >= logging.WARNING:
            line["message"] = record.getMessage()
        else:
            line["message"] = _constant_message(record)
            line["at"] = f"{record.filename}:{record.lineno}"
        if record.exc_info and record.exc_info[1] is not None:
            line["error"] = describe(record.exc_info[1])
            frames = traceback.walk_tb(record.exc_info[1].__traceback__)
            line["traceback"] = [f"{f.f_code.co_filename}:{number} {f.f_code.co_name}" for f, number in frames]
        return json.dumps(line, default=str)


def _constant_message(record: logging.LogRecord) -> str:
    """The format string, if it is a literal of the code that is logging. Anything else was built from data."""
    if isinstance(record.msg, str):
        for frame, _ in traceback.walk_stack(sys._getframe()):
            if any(constant is record.msg for constant in frame.f_code.co_consts):
                return record.msg
    return "(withheld: it may hold patient data)"


def describe(error: BaseException) -> str:
    """An exception's type, with its text only where that cannot hold patient data."""
    if isinstance(error, BaseExceptionGroup):
        return describe(error.exceptions[0])
    name = type(error).__name__
    if isinstance(error, InputError) or type(error).__module__.startswith("ardswatch."):
        return f"{name}: {error}"
    if isinstance(error, OSError) and error.errno and error.errno > 0:
        return f"{name}: {os.strerror(error.errno)}"
    return name


class _Throttle(logging.Filter):
    """Libraries repeat a warning many times a second while Kafka is away. One in ten seconds is enough."""

    def __init__(self) -> None:
        super().__init__()
        self._next_s: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.name.startswith("ardswatch"):
            return True
        place = record.pathname, record.lineno
        if record.created < self._next_s.get(place, 0):
            return False
        self._next_s[place] = record.created + 10
        return True


def configure(level: str) -> None:
    """Send all of the process's logs, warnings and uncaught exceptions through the formatter."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonFormatter())
    handler.addFilter(_Throttle())
    number = logging.getLevelNamesMapping()[level.upper()]
    # Rebalances and leader changes are routine, and libraries report them as warnings.
    library_level = logging.INFO if number == logging.DEBUG else logging.ERROR
    logging.basicConfig(handlers=[handler], level=library_level, force=True)
    logging.captureWarnings(True)
    _log.setLevel(number)
    # It calls the first use of a new cluster an error, and raises whatever is one.
    logging.getLogger("aiokafka.consumer.group_coordinator").setLevel(
        library_level if number == logging.DEBUG else logging.CRITICAL
    )
    sys.excepthook = lambda _, error, __: _log.critical("uncaught exception", exc_info=error)
    threading.excepthook = lambda failure: _log.error("uncaught exception in a thread", exc_info=failure.exc_value)
    sys.unraisablehook = lambda failure: _log.debug("exception during clean-up", exc_info=failure.exc_value)
