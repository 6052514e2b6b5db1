import asyncio
import io
import re

from PIL import Image
from playwright.async_api import expect

from ardswatch.processors.events import Event, Imaging
from ardswatch.streams.imaging.previews import Preview
from ardswatch.streams.kafka import packs
from ardswatch.streams.mllp.client import MllpClient
from ardswatch.streams.roles.imaging import PREVIEWS
from support.kafka import eventually
from support.pipeline import observations
from support.records import ago, make_alert, make_risk, publish

ALL = ("mllp", "decoder", "agents", "board")
MARKUP = "<img src=x onerror=alert(1)>"


async def send(process, patient, place, **values):
    host, port = process.context.addresses["mllp"].split(":")
    async with MllpClient(host, int(port)) as client:
        assert (await client.send(observations(patient, f"PV1|1|I|{place}", **values))).accepted


async def test_an_alert_appears_and_its_acknowledgement_survives_a_restart(serve, page, tmp_path):
    asked = []
    page.on("request", lambda request: asked.append((request.resource_type, request.url)))
    rows = page.locator("#rows .row")
    async with serve(*ALL) as process:
        url = process.context.addresses["http"]
        await page.goto(url)
        await expect(page.get_by_text("No patient is being followed")).to_be_visible()
        await send(process, "1001", "SICU^^4", spo2=99, heart_rate=70)
        await send(process, "1002", f"MICU^^{MARKUP}", spo2=90, heart_rate=110, fio2=80, peep=10, pao2=64)
        await expect(rows).to_contain_text([re.compile("1002.*Hypoxaemia, severe.*P/F 80"), "SICU 4"])
        assert [kind for kind, _ in asked].count("document") == 1
        await expect(rows.first).to_contain_text(MARKUP)

        await page.keyboard.press("ArrowDown")
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("button", name="Acknowledge")).to_be_visible()
        for key in ("Tab", "Tab", "Enter"):
            await page.keyboard.press(key)
        await expect(page.get_by_text("✓ Acknowledged")).to_be_visible()
        await expect(page.locator("#who")).to_contain_text(MARKUP)
        await expect(page.get_by_role("img", name="P/F: from 80 to 80")).to_be_visible()
        await page.keyboard.press("Escape")
        await expect(rows.first).to_contain_text("✓ acknowledged")

    await expect(page.get_by_role("alert")).to_contain_text("CONNECTION LOST")
    await expect(page).to_have_title(re.compile("NOT CURRENT"))
    async with serve(*ALL, http_port=int(url.rpartition(":")[2]), data_dir=tmp_path / "another disk") as process:
        await expect(page.get_by_role("alert")).to_be_empty()
        await send(process, "1002", "MICU^^2", spo2=91, heart_rate=108, pao2=70)  # now the new worker speaks
        await expect(rows.first).to_contain_text(re.compile("MICU 2.*✓ acknowledged.*P/F 88"))
        await expect(page.locator(".group h2")).to_have_text(["Being handled", "No alert"])
    assert all(each.startswith(url) for _, each in asked)


async def test_a_clinician_signs_in_sees_the_imaging_and_gives_a_verdict(serve, page):
    Image.linear_gradient("L").save(png := io.BytesIO(), "PNG")
    preview = packs.pack(Preview(0.9, png.getvalue(), [[0, 1], [1, 0]]))
    async with serve(*ALL, http_token=["ada:a-token-of-some-length"]) as process:
        context, now_ms = process.context, int(ago().timestamp() * 1000)
        await send(process, "1002", "MICU^^2", spo2=90, heart_rate=110, fio2=80, peep=10, pao2=120)
        await context.producer.send(PREVIEWS, preview, key=b"f" * 32)
        studies = Imaging(now_ms, "film", 0.9, "A2", "f" * 32), Imaging(now_ms - 10**7, "report", 1, "A1", MARKUP)
        await context.publish_events([Event("1002", "H", now_ms, [], studies, now_ms)])

        await page.goto(context.addresses["http"])
        for token in ("a-wrong-token", "a-token-of-some-length"):
            await page.get_by_label("Access token").fill(token)
            await page.keyboard.press("Enter")
            if "wrong" in token:
                await expect(page.get_by_text("That token is not valid")).to_be_visible()
        await expect(page.locator("#rows .row")).to_contain_text("Possible ARDS, moderate")
        link = await page.get_by_role("link", name="MICU 2").evaluate("link => link.href")

        tab = await page.context.new_page()  # signed in by the first
        await tab.goto(link)
        await expect(tab.locator("blockquote")).to_have_text(MARKUP)
        await expect(tab.get_by_alt_text("Where the model looked")).not_to_have_js_property("naturalWidth", 0)
        await tab.get_by_role("button", name="Cardiac cause").click()
        await expect(tab.get_by_role("img", name="Not of cardiac cause: not met")).to_be_visible()
        await expect(page.locator("#rows .row.handled")).to_contain_text("Cardiac cause by ada")
        await tab.get_by_role("button", name="Undo").click()
        await expect(page.locator("#rows .row.alert")).to_be_visible()
        await tab.get_by_role("button", name="Sign out").click()
        await expect(page.get_by_label("Access token")).to_be_visible()


async def test_two_thousand_patients(serve, cluster, page):
    risks = [make_risk(f"p{number}", number / 40_000, unit=f"U{number % 20}") for number in range(2000)]
    replayed = make_risk("old", 0.07, replay=True, time=ago(days=-40_000), unit="U3")
    await publish(cluster, *risks, replayed, make_risk("silent", None, status="stale", unit="U3"))

    async def shows(count, first):
        """Playwright's own assertions take seconds over a page of this size."""

        async def check():
            texts = await page.evaluate("[...document.querySelectorAll('#rows .row')].map((row) => row.textContent)")
            return len(texts) == count and re.search(first, texts[0]) and texts

        return await eventually(check)

    async with serve("board") as process:
        await page.goto(process.context.addresses["http"])
        await shows(100, "silent.*Data is stale.*unknown")
        await page.select_option("#unit", "U3")
        await expect(page.locator("#more")).to_contain_text("The first 100 of 102")
        await page.keyboard.type("/OLD")
        await shows(1, "old.*7.0%.*< 1 minreplay")

        await page.goto(process.context.addresses["http"])
        for count in (100, 400, 1600):
            await shows(count, "silent")
            await page.dispatch_event("#more button", "click")
        await shows(2002, "silent")
        await page.focus("#rows .row.quiet a")
        await publish(cluster, make_risk("p1999", 0, unit="U19"), make_alert("p0", severity="severe"))
        await shows(2002, "U0 p0.*Hypoxaemia")
        await eventually(lambda: page.evaluate("[...document.links].at(-2).textContent == 'U19 p1999'"))
        assert await page.evaluate("document.activeElement.textContent") == "U19 p1999"  # the focus went with its row


async def test_a_page_of_another_origin_can_neither_read_nor_act(serve, cluster, page):
    async def other_site(reader, writer):
        await reader.readline()
        writer.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n<title>Another application</title>")
        writer.close()

    await publish(cluster, make_risk("7"))
    async with serve("board", "fhir") as process, await asyncio.start_server(other_site, "127.0.0.1", 0) as other:
        url, app, reached = process.context.addresses["http"], process.context.app, []
        app.get("/reached")(lambda: reached.append("GET"))
        app.post("/reached")(lambda: reached.append("POST"))
        await eventually(lambda: app.state.board.census.charts)
        await page.goto(f"http://127.0.0.1:{other.sockets[0].getsockname()[1]}")
        attempt = "([url, options]) => fetch(url, options).then((answer) => answer.text(), () => 'blocked')"
        verdict = {"method": "POST", "body": '{"kind": "not_ards"}'}
        for path, options in (
            ("/api/v1/patients", {}),
            ("/api/v1/patients/7/actions", verdict | {"headers": {"Content-Type": "application/json"}}),
            ("/fhir", verdict | {"headers": {"Content-Type": "application/fhir+json"}}),
            ("/reached", {"mode": "no-cors"}),
            ("/reached", verdict | {"mode": "no-cors"}),
        ):
            assert await page.evaluate(attempt, [url + path, options]) == "blocked"
        assert not reached
        await page.goto(url)
        await page.evaluate(attempt, [f"{url}/reached", verdict])
        assert reached == ["POST"]
