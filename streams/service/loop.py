"""The event loop of a command that runs services.

It is asyncio's own. On uvloop, a write to a connection that has just been reset raises a RuntimeError, which ends
aiokafka's background tasks without a word and leaves the client waiting for ever.
"""

import asyncio
import gc
import signal
from collections.abc import Coroutine
from typing import Any


def run_until_signal(main: Coroutine[Any, Any, object]) -> bool:
    """Run `main`, and say whether it finished. SIGINT or SIGTERM cancels it, so that it can clean up."""
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    # Batches hold thousands of short-lived tuples. By default the collector would spend a quarter of the time on them.
    gc.set_threshold(100_000)
    task = loop.create_task(main)

    def stop(*_: object) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):  # launchers such as uv pass on a signal that both received
            signal.signal(number, signal.SIG_IGN)
        loop.call_soon_threadsafe(task.cancel)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    try:
        loop.run_until_complete(task)
    except asyncio.CancelledError:
        return False
    return True
