"""A stand-in for Kafka behind a gateway, for tests that decide when a write ends and how."""

import asyncio

import pytest


class Store:
    def __init__(self):
        self.records, self.outcomes = [], []
        self.attempts = 0
        self.is_down = False
        self.open = asyncio.Event()
        self.open.set()

    async def publish(self, key, raw, received_ms):
        self.attempts += 1
        await self.open.wait()
        if self.is_down:
            raise ConnectionError
        self.records.append((key, raw))

    def mllp(self, feeds=None, host="127.0.0.1", **options):
        from ardswatch.streams.formats.decoder import Decoder, Profiles
        from ardswatch.streams.mllp.server import MllpServer

        return MllpServer(Decoder(Profiles(feeds)), self.publish, host, 0, observe=self.outcomes.append, **options)


@pytest.fixture
def store():
    return Store()
