"""Group a message's segments by patient and order."""

from typing import Final

from msgspec import Struct

Fields = list[str]
"""A segment split at "|". Field n is at index n, except in MSH, where it is at n - 1."""

ABSENT: Final[Fields] = []
NOTICE_SEGMENT: Final = "ZAW"


class Order(Struct, gc=False):
    """An OBR or a TXA with its results. Results that come before any form an order with neither."""

    results: list[Fields]
    request: Fields
    specimens: list[Fields]
    document: Fields


class Subject(Struct, gc=False):
    """A PID and all that follows it."""

    pid: Fields
    orders: list[Order]
    visit: Fields
    others: list[Fields]  # EVN, MRG and replay's notices


_KNOWN = {"OBX", "OBR", "PID", "PV1", "SPM", "TXA", "EVN", "MRG", NOTICE_SEGMENT}


def subjects_of(segments: list[str], *, specimen_first: bool = False) -> list[Subject]:
    """In ORU a specimen follows its order; in OUL^R22 and R23 it comes before its orders."""
    results: list[Fields] = []
    order = Order(results, ABSENT, [], ABSENT)
    subject = Subject(ABSENT, [order], ABSENT, [])
    subjects = [subject]
    leading: list[Fields] = []
    for segment in segments:
        fields = segment.split("|", 50)
        name = fields[0]
        if name == "OBX":
            results.append(fields)
            continue
        if name not in _KNOWN:
            name = fields[0] = name.strip(" \t\x00").upper()
        if name == "OBR":
            if results or order.request:
                results = []
                order = Order(results, fields, leading[:], ABSENT)
                subject.orders.append(order)
            else:
                order.request, order.specimens = fields, leading[:]
        elif name == "PID":
            if subject.pid or results or order.request:
                results, leading = [], []
                order = Order(results, ABSENT, [], ABSENT)
                subject = Subject(fields, [order], ABSENT, [])
                subjects.append(subject)
            else:
                subject.pid = fields
        elif name == "PV1":
            if subject.visit and not subject.pid:  # the next bed of a gateway that names no patients
                results, leading = [], []
                order = Order(results, ABSENT, [], ABSENT)
                subject = Subject(ABSENT, [order], fields, [])
                subjects.append(subject)
            subject.visit = fields
        elif name == "SPM":
            if specimen_first or not (order.request or results):
                leading = [fields]
            else:
                order.specimens.append(fields)
        elif name == "TXA":
            order.document = fields
        elif name == "OBX":
            results.append(fields)
        elif name in _KNOWN:
            subject.others.append(fields)
    return subjects
