"""The ward board with 2,000 patients and 96 hours of history: start, memory, requests, and the page in Chromium.

`python -m benchmarks.board 5` assesses every five minutes and not hourly, which takes several minutes.
"""

import asyncio
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import msgspec
import psutil
from msgspec.structs import replace
from playwright.async_api import async_playwright

from ardswatch.models.engine import Engine
from ardswatch.processors.events import patient_key
from ardswatch.processors.times import MINUTE_MS, to_datetime
from ardswatch.streams.demo_stays import DEMO_STAYS
from ardswatch.streams.kafka import packs
from ardswatch.streams.kafka.broker import Broker
from ardswatch.streams.kafka.cluster import Cluster
from ardswatch.streams.kafka.producer import Producer
from ardswatch.streams.kafka.topics import ALERTS, ASSESSMENTS, RISK
from ardswatch.streams.roles import declared
from ardswatch.streams.tables import read_stays
from benchmarks._commands import PROGRAM

PATIENTS, HOURS = 2000, 96
_LONGEST_TASK = """() => {
    window.longest = 0;
    new PerformanceObserver((tasks) => {
        for (const task of tasks.getEntries()) window.longest = Math.max(window.longest, task.duration);
    }).observe({type: "longtask"});
}"""


class Feed:
    """Real stays' records, under made-up names and times."""

    def __init__(self, producer):
        assessments, risks, self.alerts = Engine().score(read_stays(DEMO_STAYS)[:15])
        self.scored = [pair for pair in zip(assessments, risks, strict=True) if pair[1].status == "ok"]
        self.producer, self.turn = producer, 0

    async def assess(self, time_ms, numbers=range(PATIENTS)):
        self.turn += 1
        assessments, risks = [], []
        for number in numbers:
            assessment, risk = self.scored[(number * 7 + self.turn) % len(self.scored)]
            who = {"patient": f"p{number}", "replay": False}
            assessments.append(replace(assessment, **who, position=self.turn, time_ms=time_ms, clock_ms=time_ms))
            risk = replace(risk, **who, unit=f"U{number // 20}", bed=f"{number % 20 + 1}", time=to_datetime(time_ms))
            risks.append((patient_key(risk.patient, "").encode(), msgspec.json.encode(risk)))
        for start in range(0, len(assessments), 100):
            packed = self.producer.send(ASSESSMENTS, packs.pack(assessments[start : start + 100]), partition=0)
        await asyncio.gather(packed, self.producer.send_all(RISK, 0, risks))

    async def alert(self, number):
        alert = replace(self.alerts[0], patient=f"p{number}", kind="ards", phase="start", priority="high", replay=False)
        await self.producer.send(ALERTS, msgspec.json.encode(alert), partition=0)


@contextmanager
def board(cluster, folder):
    options = [
        "--role=board",
        f"--kafka={cluster.servers}",
        f"--data-dir={folder}",
        "--http-port=0",
        "--log-level=error",
    ]
    with subprocess.Popen([PROGRAM, "serve", *options], stdout=subprocess.PIPE) as process:
        try:
            yield json.loads(process.stdout.readline())["http"], psutil.Process(process.pid)
        finally:
            process.terminate()


def cpu_s(process):
    return sum(process.cpu_times()[:2])


async def until(client, check):
    while not check((await client.get("patients", params={"limit": 0})).json()):
        await asyncio.sleep(0.5)


async def median_ms(client, paths):
    times = []
    for path in paths:
        started = time.perf_counter()
        (await client.get(path)).raise_for_status()
        times.append(1000 * (time.perf_counter() - started))
    return statistics.median(times)


async def showing(page, selector, count):
    while await page.evaluate("(selector) => document.querySelectorAll(selector).length", selector) != count:
        await asyncio.sleep(0.05)


async def in_browser(url, feed, note):
    async def ward_goes_on():  # each patient every five minutes
        for start in range(0, PATIENTS, 7):
            await feed.assess(int(time.time() * 1000), range(start, min(PATIENTS, start + 7)))
            await asyncio.sleep(1)

    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page, going = await browser.new_page(), asyncio.create_task(ward_goes_on())
        started = time.perf_counter()
        await page.goto(url)
        await showing(page, "#rows .row", 100)
        note("open the board in Chromium", "ms", 1000 * (time.perf_counter() - started))
        for number, steps in enumerate(([], [400, 1600, PATIENTS])):
            for shown in steps:
                await page.dispatch_event("#more button", "click")
                await showing(page, "#rows .row", shown)
            await asyncio.sleep(1)
            await page.evaluate(_LONGEST_TASK)
            started = time.perf_counter()
            await feed.alert(number)
            await showing(page, ".row.alert", number + 1)
            count = f"{max([100, *steps]):,} rows"
            note(f"alert on the topic to alert on the page, {count}", "ms", 1000 * (time.perf_counter() - started))
            await asyncio.sleep(5)
            note(f"longest freeze of the page, {count} (0: under 50)", "ms", await page.evaluate("window.longest"))
        going.cancel()
        await browser.close()


async def run(folder, every_min, note):
    with Broker(folder / "kafka") as broker:
        cluster = Cluster(broker.address)
        cluster.ensure_topics(declared("TOPICS"), partitions=1)
        async with Producer(cluster) as producer:
            feed, now_ms, rounds = Feed(producer), int(time.time() * 1000), HOURS * 60 // every_min
            for turn in reversed(range(rounds)):
                await feed.assess(now_ms - turn * every_min * MINUTE_MS)

            with board(cluster, folder / "data") as (url, process):
                async with httpx.AsyncClient(base_url=f"{url}/api/v1/", trust_env=False, timeout=60) as client:
                    started, started_cpu_s = time.perf_counter(), cpu_s(process)
                    await until(client, lambda answer: answer["total"] == PATIENTS)
                    note("first start: ready to all patients listed", "s", time.perf_counter() - started)
                    await until(client, lambda answer: "loading" not in answer["troubles"])
                    spent_us = 1e6 * (cpu_s(process) - started_cpu_s)
                    note("read and store a risk with its assessment", "CPU µs", spent_us / rounds / PATIENTS)
                    note("memory of the process", "MB", process.memory_info().rss / 1e6)

            with board(cluster, folder / "data") as (url, process):
                async with httpx.AsyncClient(base_url=f"{url}/api/v1/", trust_env=False, timeout=60) as client:
                    started = time.perf_counter()
                    await until(client, lambda answer: answer["total"] == PATIENTS and not answer["troubles"])
                    note("restart: ready to all history loaded", "s", time.perf_counter() - started)
                    note(
                        "history on disk", "MB", sum(file.stat().st_size for file in folder.glob("data/board/*")) / 1e6
                    )
                    assert len((await client.get("patients/p7/risks")).json()) == rounds
                    note("list the first 100 patients", "ms", await median_ms(client, ["patients?limit=100"] * 20))
                    note("list all 2,000", "ms", await median_ms(client, ["patients"] * 10))
                    curves = [f"patients/p{number}/measurements" for number in range(10)]
                    note("one patient's curves", "ms", await median_ms(client, curves))
                if shutil.which("chromium"):
                    await in_browser(url, feed, note)


def measure(every_min=60) -> list[dict]:
    rows = []

    def note(work, unit, ours):
        blank = dict.fromkeys(("peer", "theirs", "ratio", "target"))
        rows.append({"work": f"board: {work}", "unit": unit, "ours": round(ours, 2), **blank})

    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(run(Path(folder), every_min, note))
    return rows


if __name__ == "__main__":
    for row in measure(*map(int, sys.argv[1:])):
        print(f"{row['work']:72} {row['ours']:10,.1f} {row['unit']}")
