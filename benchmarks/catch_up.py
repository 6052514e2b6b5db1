"""One worker catching up after an hour's outage, and its cost for each message as the number of patients grows.

`python -m benchmarks.catch_up BEDS` times the hour of that many beds.
"""

import asyncio
import sys
import time
from typing import Any

from ardswatch.streams.agents.partition import CHECKPOINT_EVERY_S
from benchmarks._service import new_cluster, own_broker, publish, row, served, wait_until_drained, ward_messages
from benchmarks.pipeline import rate

_HOUR_S = 3600
_MESSAGES = 20_000 * round(CHECKPOINT_EVERY_S)  # each of 20,000 patients is then saved as often as on a live feed


def measure(beds: int = 60) -> list[dict[str, Any]]:
    with own_broker() as broker:
        cluster = new_cluster(broker, "outage")
        count = asyncio.run(publish(cluster, ward_messages(beds, range(_HOUR_S))))
        with served(cluster, "decoder", "agents", replayed=True):
            started_s = time.monotonic()
            asyncio.run(wait_until_drained(cluster))
            taken_s = time.monotonic() - started_s

        rates = []
        for patients in (200, 20_000):
            cluster = new_cluster(broker, f"beds{patients}")
            with served(cluster, "decoder", "agents", replayed=True) as (process, _):
                rates.append(
                    asyncio.run(rate(process, broker, cluster, wait_until_drained, patients, _MESSAGES // patients, 2))
                )
    spare = count / taken_s - 2000
    return [
        row(f"Catching up on an hour of {beds:,} beds, a message a second each", "s", taken_s),
        row("Catching up", "messages a second", count / taken_s),
        row(
            "Catching up on an hour of 2,000 beds while they go on sending (extrapolated)", "s", 2000 * _HOUR_S / spare
        ),
        row("CPU for each message with 20,000 patients", "times that with 200", rates[0] / rates[1]),
    ]


if __name__ == "__main__":
    for result in measure(*map(int, sys.argv[1:])):
        print(result)
