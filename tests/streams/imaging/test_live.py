"""Films through the real gateway, Kafka, agents and Triton."""

import asyncio
import io
import signal

import numpy as np
import pytest
from PIL import Image

from ardswatch.processors.errors import InputError
from ardswatch.streams.imaging.agent import films_drained
from ardswatch.streams.imaging.previews import Previews
from ardswatch.streams.imaging.staging import DEMO_FILM, send_film, staged_dicom
from ardswatch.streams.kafka import dead_letters, packs
from ardswatch.streams.kafka.topics import EVENTS, IMAGING, MAX_RECORD_BYTES
from ardswatch.streams.roles.imaging import PREVIEWS
from support.films import dicom_file, enlarged, storescu
from support.kafka import eventually, read_topic
from support.pipeline import observations, published
from support.service import get, metric


async def store(process, folder, data, *options):
    return (await asyncio.to_thread(storescu, process.context.addresses["dicom"], folder, data, *options)).stderr


async def film_events(cluster):
    await films_drained(cluster)
    runs = [run for record in await read_topic(cluster, EVENTS) for run in packs.unpack_events(record.value).runs]
    return [event for run in runs for event in run.events]


async def letters(cluster):
    await films_drained(cluster)
    return [letter async for letter in dead_letters.read(cluster)]


async def hypoxaemia(process, patient):
    message = observations(patient, fio2=60, peep=10, pao2=70, ago_s=120)
    await process.context.accept(message, key=patient.encode())


async def alert(cluster, patient, kind):
    async def found():
        return [one for one in (await published(cluster))[1] if (one["patient"], one["kind"]) == (patient, kind)]

    return (await eventually(found))[0]


async def test_a_film_scored_by_triton_makes_oxygenation_ards_also_after_triton_hung_or_died(
    serve, cluster, triton, white_lungs, tmp_path
):
    async def film_of(patient):
        assert "Response (Success)" in await store(process, tmp_path, dicom_file(white_lungs, PatientID=patient))

    async def waits_while_others_flow(patient):
        failures = await metric(url, "ardswatch_film_inference_failures_total")
        await film_of(patient)

        async def failed():
            return await metric(url, "ardswatch_film_inference_failures_total") > failures

        await eventually(failed)
        await hypoxaemia(process, patient)
        await alert(cluster, patient, "oxygenation")
        assert await metric(url, "ardswatch_consumer_lag_seconds", consumer="films") > 0
        ready = await get(url, "/readyz")
        assert ready.status_code == 200 and "waiting for Triton" in ready.text

    async with serve("dicom", "films", "decoder", "agents", triton=triton.address, triton_deadline=0.7) as process:
        url = process.context.addresses["http"]
        await hypoxaemia(process, "first")
        await alert(cluster, "first", "oxygenation")
        await film_of("first")
        await alert(cluster, "first", "ards")

        triton.process.send_signal(signal.SIGSTOP)
        try:
            await waits_while_others_flow("hung")
        finally:
            triton.process.send_signal(signal.SIGCONT)
        await alert(cluster, "hung", "ards")

        await asyncio.to_thread(triton.stop)
        try:
            await waits_while_others_flow("died")
        finally:
            await asyncio.to_thread(triton.start)
        await alert(cluster, "died", "ards")
        assert not await letters(cluster)
        assert await metric(url, "ardswatch_films_total", outcome="scored") == 3


async def test_a_large_film_reaches_a_later_worker_with_another_disk(serve, cluster, scorer, white_lungs, tmp_path):
    data = dicom_file(4095 - enlarged(white_lungs, 2500), 12, "MONOCHROME1", PatientName="Marker^Name")
    assert len(data) > MAX_RECORD_BYTES
    async with serve("dicom", data_dir=tmp_path / "gateway") as gateway:
        for _ in range(2):
            assert "Response (Success)" in await store(gateway, tmp_path, data)
    async with serve("films", data_dir=tmp_path / "worker"):
        event, again = await film_events(cluster)
    (finding,) = event.notices
    assert again.notices == event.notices
    assert (event.patient, event.authority, event.replay, finding.study) == ("1001", "H", False, "A1")
    assert finding.bilateral == pytest.approx(scorer.score(data).bilateral, abs=0.01)
    (kept,) = (tmp_path / "gateway/films").iterdir()
    assert kept.stem == finding.evidence and kept.read_bytes()[-(10**7) :] == data[-(10**7) :]
    for topic in (IMAGING, EVENTS, PREVIEWS):
        assert not any(b"Marker" in record.value for record in await read_topic(cluster, topic))

    previews = Previews(cluster)
    assert await previews.get("0" * 32) is None
    preview = await previews.get(finding.evidence)
    plain, coloured = (Image.open(io.BytesIO(png)) for png in (preview.png, preview.heatmap_png()))
    assert plain.size == coloured.size and np.ptp(np.asarray(coloured), axis=2).max() > 40


async def test_refused_films_become_dead_letters_and_stall_nothing(serve, cluster, shared, chest, tmp_path):
    dog = (shared / "data/films/dicom/nothuman_dog_lateral_thorax_dx.dcm").read_bytes()
    from ardswatch.models.film.reading import read_film

    zoneless = dicom_file(chest, TimezoneOffsetFromUTC=None)
    async with serve("dicom", "films") as process:
        assert "(Success)" in await store(process, tmp_path, dicom_file(enlarged(chest, 900), BodyPartExamined="KNEE"))
        assert "CannotUnderstand" in await store(process, tmp_path, dicom_file(chest, Rows=500))
        assert "(Success)" in await store(process, tmp_path, zoneless)
        direct = [dicom_file(np.asarray(read_film(dog))), zoneless[:300], b"MSH|^~\\&|", None, dicom_file(chest)]
        for value in direct:
            await process.context.producer.send(IMAGING, value, partition=0)
        buried = await letters(cluster)
        assert len(await film_events(cluster)) == 1
    causes = ["no_time_zone", "not_chest", "not_chest", "unreadable", "unreadable"]
    assert sorted(letter.cause for letter in buried) == causes
    assert {direct[0], direct[1]} <= {letter.value for letter in buried}
    (knee,) = (letter for letter in buried if "KNEE" in letter.detail)
    assert (tmp_path / "data/films" / knee.detail.split()[-1]).stat().st_size > 10**6

    async with serve("films", feeds={"xray": {"application": "STORESCU", "time_zone": "UTC"}}) as process:
        await dead_letters.resend(cluster, process.context.producer, [one for one in buried if one.cause == causes[0]])
        assert len(await film_events(cluster)) == 2


async def test_a_staged_film_is_marked_as_replayed_and_a_failed_write_is_not_acknowledged(serve, cluster, tmp_path):
    time_ms = 4_000_000_000_000
    staged = staged_dicom(DEMO_FILM, patient="7", authority="", time_ms=time_ms, accession="S1")
    async with serve("dicom", "films", film_keep_hours=0.2 / 3600) as process:
        await asyncio.to_thread(send_film, staged, process.context.addresses["dicom"])
        (event,) = await film_events(cluster)
        assert (event.patient, event.known_ms, event.replay, event.notices[0].time_ms) == ("7", time_ms, True, time_ms)
        await eventually(lambda: not any((tmp_path / "data/films").iterdir()))
    async with serve("dicom") as process:
        await eventually(lambda: process.context.metrics.registry.get_sample_value("ardswatch_film_store_bytes") == 0)
        (tmp_path / "data/films").rmdir()
        with pytest.raises(InputError, match="send it again later"):
            await asyncio.to_thread(send_film, staged, process.context.addresses["dicom"])
    assert len(await read_topic(cluster, IMAGING)) == 1


async def test_an_open_port_needs_a_guard(serve):
    with pytest.raises(InputError, match="client certificates or an allow-list"):
        async with serve("dicom", dicom_host="0.0.0.0"):
            pass


async def test_no_header_value_reaches_a_log_or_a_metric(spawn, cluster, chest, tmp_path):
    marked = {"PatientID": "MARKER1", "PatientName": "MARKER^2", "AccessionNumber": "MARKER3" * 4}
    files = [
        dicom_file(chest, **marked),
        dicom_file(chest, **marked, StudyDate="MARKER4", BodyPartExamined="marker 5"),
        dicom_file(chest, **marked, SpecificCharacterSet="ISO_IR 100").replace(b"ISO_IR 100", b"MARKER6   "),
        dicom_file(chest, **marked, WindowWidth="12345678", WindowCenter=1).replace(b"12345678", b"MARKER7 "),
    ]
    served = await spawn("--role=dicom,films", "--log-level=debug", cluster=cluster).ready()
    for data in files:
        await asyncio.to_thread(storescu, served.addresses["dicom"], tmp_path, data, "-aet", "MARKER8")
    assert len(await film_events(cluster)) + len(await letters(cluster)) == len(files)
    metrics = (await get(served.addresses["http"], "/metrics")).text
    assert await served.stop() == 0
    assert "film refused" in served.log.read_text()
    assert "marker" not in (served.log.read_text() + metrics).lower()
