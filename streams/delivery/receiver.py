"""What a courier needs of the system at the other end."""

from typing import Protocol

from ardswatch.processors.records import Alert
from ardswatch.streams.delivery.paging import Told


class NotDeliveredError(Exception):
    """`refused` means that the receiver read this alert and would not have it. The text holds no patient data."""

    def __init__(self, cause: str, *, refused: bool = False) -> None:
        super().__init__(cause)
        self.refused = refused


class Receiver(Protocol):
    name: str
    at_once: int  # how many alerts, each of another patient, it may be sent at the same time

    async def send(self, alert: Alert, record: bytes, told: Told) -> None:
        """`record` is the alert as it is on the topic. Raises `NotDeliveredError` or `OSError`."""
