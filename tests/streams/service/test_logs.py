import io
import json
import logging

import pytest

from ardswatch.processors.errors import InputError
from ardswatch.streams.service.logs import JsonFormatter

SECRET = "ZQX4417"


@pytest.fixture
def logged():
    def log(name, write):
        stream = io.StringIO()
        logger, handler = logging.Logger(name), logging.StreamHandler(stream)
        handler.setFormatter(JsonFormatter())
        logger.addHandler(handler)
        write(logger)
        return json.loads(stream.getvalue())

    return log


def test_our_lines_carry_their_fields(logged):
    line = logged("ardswatch.streams", lambda log: log.info("took %d", 3, extra={"partition": 1}))
    assert (line["level"], line["message"], line["partition"]) == ("info", "took 3", 1)


@pytest.mark.parametrize(
    ("name", "write", "shown"),
    [
        ("pynetdicom", lambda log: log.error("bad value %s", SECRET), "bad value %s"),
        ("pynetdicom", lambda log: log.error(f"bad value {SECRET}"), "withheld"),
        ("faust", lambda log: log.error(f"{SECRET} %r", 1), "withheld"),
        ("uvicorn", lambda log: log.error(ValueError(SECRET)), "withheld"),
        ("aiokafka.producer", lambda log: log.debug("Sending %s", SECRET), "Sending %s"),
    ],
)
def test_a_library_is_quoted_only_where_its_text_is_constant(logged, name, write, shown):
    line = logged(name, write)
    assert shown in line["message"] and SECRET not in str(line)


@pytest.mark.parametrize(
    ("error", "shown"),
    [
        (KeyError(SECRET), "KeyError"),
        (OSError(28, "full", SECRET), "OSError: No space left on device"),
        (ExceptionGroup(SECRET, [ValueError(SECRET)]), "ValueError"),
        (InputError("no zone"), "InputError: no zone"),
    ],
)
def test_an_exception_gives_its_type_and_place_and_no_data(logged, error, shown):
    try:
        raise error
    except Exception:
        line = logged("ardswatch", lambda log: log.exception("failed"))
    assert line["error"] == shown and __file__ in line["traceback"][0] and SECRET not in str(line)
