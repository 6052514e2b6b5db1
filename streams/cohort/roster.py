"""Find which stored patients a label, a report or a film is about."""

import re
from collections import defaultdict
from collections.abc import Iterable

from ardswatch.processors.errors import InputError
from ardswatch.processors.stays import Identity

_CLIF_STAY = re.compile(r"((.+?)\.(.+))-\d+")
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
"""A spreadsheet runs a cell that starts with one of these, unless an apostrophe stands before it."""


class Roster:
    """A CLIF stay also answers to its `patient_id` and its `hospitalization_id`.

    >>> roster = Roster([("7.55-1", ""), ("7.55-2", ""), ("8", "NORTH")])
    >>> roster.find("55", "", ""), roster.find("8", "", ""), roster.find("8", "SOUTH", "")
    ((('7.55-1', ''), ('7.55-2', '')), (('8', 'NORTH'),), ())
    """

    def __init__(self, identities: Iterable[Identity]) -> None:
        self._exact = set(identities)
        self._by_name: dict[str, dict[Identity, Identity]] = defaultdict(dict)  # each stay's person
        for patient, authority in sorted(self._exact):
            parts = _CLIF_STAY.fullmatch(patient)
            for name in (patient, *(parts.groups() if parts else ())):
                self._by_name[name][patient, authority] = (parts[2] if parts else patient), authority

    def find(self, patient: str, authority: str, place: str) -> tuple[Identity, ...]:
        """An authority that only one side names does not stop a match, as long as there is just one."""
        if patient.startswith("'") and patient[1:].startswith(FORMULA_STARTS):
            patient = patient[1:]
        if (patient, authority) in self._exact:
            return ((patient, authority),)
        named = self._by_name.get(patient, {})
        found = tuple(identity for identity in named if not authority or identity[1] in ("", authority))
        if len({named[identity] for identity in found}) > 1:
            raise InputError(
                f"{place}: the patient could be several people: give the authority, or the whole identifier"
            )
        return found
