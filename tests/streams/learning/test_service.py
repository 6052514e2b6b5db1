import asyncio
import json
from pathlib import Path

import pytest

from ardswatch.models.bundle import Bundle
from ardswatch.models.engine import Engine
from ardswatch.models.learning.outcomes import Outcomes, Tally
from ardswatch.processors.events import patient_key
from ardswatch.streams.kafka import packs
from ardswatch.streams.kafka.topics import ASSESSMENTS
from ardswatch.streams.learning import store
from ardswatch.streams.tables import read_stays
from support.courses import run_command
from support.kafka import eventually
from support.service import metric


async def send(process, assessments):
    cluster, by_partition = process.context.cluster, {}
    for each in assessments:
        by_partition.setdefault(cluster.partition_of(ASSESSMENTS, patient_key(each.patient, "").encode()), []).append(
            each
        )
    for partition, some in by_partition.items():
        for start in range(0, len(some), 500):
            await process.context.producer.send(ASSESSMENTS, packs.pack(some[start : start + 500]), partition=partition)


def expected_of(assessments, policy):
    outcomes = Outcomes()
    for assessment in assessments:
        outcomes.apply(assessment, policy)
    return Tally.total(outcomes.tallies.values())


async def test_the_learner_survives_a_restart_and_its_recalibration_waits_for_promotion(
    shared, serve, cluster, tmp_path
):
    engine = Engine()
    assessments = engine.score(read_stays(shared / "data/icu/challenge2012_b.parquet")[:70])[0]
    assessments.sort(key=lambda each: each.time_ms)
    half = len(assessments) // 2
    # The second start gets some again, as after a worker's crash.
    for sent, known in ((assessments[:half], assessments[:half]), (assessments[half - 300 :], assessments)):
        expected = expected_of(known, engine.bundle.policy)
        async with serve("learner") as process:
            await send(process, sent)
            url = process.context.addresses["http"]

            async def caught_up(url=url, hours=expected.hours):
                return await metric(url, "ardswatch_learner_labelled_hours") == hours

            await eventually(caught_up, 60)
            ratio = await metric(url, "ardswatch_learner_predicted_over_observed_ratio")
            assert ratio == pytest.approx(expected.predicted / expected.observed, abs=1e-3)
            assert await metric(url, "ardswatch_learner_labelled_warnings") == expected.warnings
            assert abs(await metric(url, "ardswatch_input_shift_ratio", variable="heart_rate")) < 1

    place = f"--kafka={cluster.servers}", f"--topic-prefix={cluster.prefix}", "--out", tmp_path / "site"
    printed = json.loads((await asyncio.to_thread(run_command, "promote", *place)).stdout)
    assert (printed["model"], printed["hours"]) == (engine.bundle.version, expected.hours)
    assert Bundle(tmp_path / "site").version == printed["promoted"] != Bundle().version


def test_stored_state_of_format_1_opens():
    learned = packs.unpack(Path(__file__).with_name("learned-1.msgpack").read_bytes(), store.DECODER)
    (tally,) = learned.outcomes.tallies.values()
    (patient,) = learned.outcomes.patients.values()
    assert (tally.hours, len(patient.forecasts), patient.watch.state, len(learned.samples)) == (18, 13, "warning", 1)
