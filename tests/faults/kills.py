"""SIGKILL the gateway, a worker or the broker at random moments, and compare the outcome with an undisturbed run's.

uv run python tests/faults/kills.py [--kills 100] [--seed 0]
"""

import argparse
import asyncio
import json
import logging
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tqdm import tqdm

from ardswatch.streams.kafka.broker import Broker

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from support.faults import Rig, kill_and_restart, kill_and_restart_broker
from support.kafka import fresh_cluster
from support.pipeline import load_stays


async def main(folder, kills, seed):
    stays = load_stays(Path(__file__).resolve().parents[3] / "shared", 4 * kills)
    victims = Counter()
    with Broker(folder / "kafka") as broker, Rig(folder, fresh_cluster(broker.address, 4), stays, seed) as rig:
        workers = [rig.start(), rig.start()]
        await asyncio.gather(*(served.ready() for served in rig.processes))
        for _ in tqdm(range(kills), desc="Kills", mininterval=5):
            victim = rig.random.choice(["gateway", "worker", "worker", "broker"])
            victims[victim] += 1
            async with rig.sending(1 / (kills + 1), over_s=3):
                if victim == "broker":
                    await kill_and_restart_broker(broker)
                else:
                    await kill_and_restart(rig.gateway if victim == "gateway" else rig.random.choice(workers))
        (risks, alerts), (expected_risks, expected_alerts) = await rig.check()
    return {
        "kills": victims,
        "stays": len(stays),
        "messages": len(rig.acknowledged),
        "risks": len(expected_risks),
        "alerts": len(expected_alerts),
        "repeated_risks": len(risks) - len(expected_risks),
        "repeated_alerts": len(alerts) - len(expected_alerts),
        "same_as_undisturbed": True,  # `check` raises otherwise
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder for the data and logs, which is kept")
    arguments = parser.parse_args()
    logging.disable(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(asyncio.run(main(arguments.keep or Path(scratch), arguments.kills, arguments.seed))))
