"""There is no Docker engine in CI, so the containers' commands and settings are run as processes."""

import asyncio
import json
import os
import re
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import pytest
import yaml

from ardswatch.streams.imaging.staging import DEMO_FILM, send_film, staged_dicom
from ardswatch.streams.kafka.broker import Broker, free_port
from ardswatch.streams.mllp.client import MllpClient
from support.kafka import eventually
from support.messages import obx
from support.pipeline import observations
from support.programs import ARDSWATCH, program

ROOT = Path(__file__).resolve().parents[2]
COMPOSE = ROOT / "compose"
TOKEN = "0123456789abcdef0123"
SECRETS = {
    "BOARD_TOKENS": f"nurse:{TOKEN}",
    "FHIR_TOKEN": TOKEN[::-1],
    "GRAFANA_PASSWORD": "x",
    "WEBHOOK_SECRET": TOKEN * 2,
}
ROLES = ("gateway", "worker", "web")


def configure(profile, **secrets):
    files = ["-f", COMPOSE / "compose.yaml", "--env-file", COMPOSE / "env.example"]
    command = [program("docker-compose"), *files, "--profile", profile, "config", "--format", "json"]
    return subprocess.run(command, env={"PATH": os.environ["PATH"], **secrets}, capture_output=True, text=True)


@pytest.mark.parametrize("profile", ["cpu", "gpu"])
def test_every_container_is_pinned_checked_and_on_loopback(profile):
    services = json.loads(configure(profile, **SECRETS).stdout)["services"]
    assert services.keys() == {"kafka", *ROLES, "prometheus", "grafana", f"triton-{profile}"}
    for service in services.values():
        assert re.search(r":v?\d+\.\d+", service["image"])
        assert service["healthcheck"]["test"]
        assert {port["host_ip"] for port in service.get("ports", [])} <= {"127.0.0.1"}
        assert all(Path(volume["source"]).exists() for volume in service["volumes"] if volume["type"] == "bind")
    assert re.search(r"^USER [1-9]", (COMPOSE / "Dockerfile").read_text(), re.MULTILINE)


@pytest.mark.parametrize("secret", ["BOARD_TOKENS", "FHIR_TOKEN", "GRAFANA_PASSWORD"])
def test_no_secret_has_a_default(secret):
    result = configure("cpu", **{name: value for name, value in SECRETS.items() if name != secret})
    assert result.returncode and secret in result.stderr


@contextmanager
def running(command, log, **options):
    with (
        log.open("wb") as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, **options) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def compose_broker(environment, folder):
    """The image turns KAFKA_A_B into the property a.b. Only addresses and the folder are changed here."""
    ports = {port: free_port() for port in ("19092", "19093", "9092")}
    properties = {
        name.removeprefix("KAFKA_").lower().replace("_", "."): re.sub(
            r"(?:kafka|127\.0\.0\.1)?:(\d{4,5})", lambda found: f"127.0.0.1:{ports[found[1]]}", value
        )
        for name, value in environment.items()
        if name != "KAFKA_LOG_DIRS"
    }
    return Broker(folder, ports["19092"], properties=properties)


def prometheus_command(folder, port, targets):
    settings = yaml.safe_load((COMPOSE / "prometheus/prometheus.yml").read_text())
    settings["global"] = dict.fromkeys(settings["global"], "1s")
    settings["rule_files"] = [str(COMPOSE / "prometheus" / name) for name in settings["rule_files"]]
    settings["scrape_configs"] = [job] = settings["scrape_configs"][:1]
    names = job.pop("dns_sd_configs")[0]["names"]
    job["static_configs"] = [{"targets": [targets[name]], "labels": {"__meta_dns_name": name}} for name in names]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(settings))
    return [
        program("prometheus"),
        f"--config.file={folder / 'prometheus.yml'}",
        f"--storage.tsdb.path={folder / 'tsdb'}",
        f"--web.listen-address=127.0.0.1:{port}",
    ]


async def accept_webhook(reader, writer):
    await reader.readuntil(b"\r\n\r\n")
    writer.write(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
    await reader.read()
    writer.close()


async def test_the_roles_run_with_composes_settings_and_feed_every_panel_and_rule(tmp_path, triton):
    services = json.loads(configure("cpu", **SECRETS).stdout)["services"]
    webhook = await asyncio.start_server(accept_webhook, "127.0.0.1", 0)
    with ExitStack() as stack:
        stack.callback(webhook.close)
        broker = stack.enter_context(compose_broker(services["kafka"]["environment"], tmp_path / "kafka"))
        here = {
            "ARDSWATCH_CONFIG": str(COMPOSE / "ardswatch.toml"),
            "ARDSWATCH_KAFKA": broker.address,
            "ARDSWATCH_TRITON": triton.address,
            "ARDSWATCH_WEBHOOK_URL": f"http://127.0.0.1:{webhook.sockets[0].getsockname()[1]}/",
            **{f"ARDSWATCH_{name}_PORT": "0" for name in ("HTTP", "MLLP", "DICOM")},
            **{f"ARDSWATCH_{name}_ALLOW": "127.0.0.1" for name in ("MLLP", "DICOM")},
        }
        processes, addresses = {}, {}
        for role in ROLES:
            settings = services[role]["environment"] | here | {"ARDSWATCH_DATA_DIR": str(tmp_path / role)}
            command = [*ARDSWATCH, *services[role]["command"]]
            processes[role] = stack.enter_context(running(command, tmp_path / f"{role}.log", env=os.environ | settings))
        for role, process in processes.items():
            line = await asyncio.to_thread(process.stdout.readline)
            assert line, (tmp_path / f"{role}.log").read_text()
            addresses[role] = {name: f"127.0.0.1:{url.rpartition(':')[2]}" for name, url in json.loads(line).items()}
            *_, probe = services[role]["healthcheck"]["test"]
            probe = probe.replace("127.0.0.1:8080", addresses[role]["http"])
            await asyncio.to_thread(subprocess.run, [ARDSWATCH[0], "-c", probe], check=True)

        port = free_port()
        targets = {role: listeners["http"] for role, listeners in addresses.items()}
        stack.enter_context(running(prometheus_command(tmp_path, port, targets), tmp_path / "prometheus.log"))
        async with MllpClient("127.0.0.1", int(addresses["gateway"]["mllp"].rpartition(":")[2])) as sender:
            await sender.send(observations("P1", obx("8310-5", "37", "furlongs"), pao2=70, fio2=0.6, peep=10))
            await sender.send(b"this is not HL7")
        film = staged_dicom(DEMO_FILM, patient="P2", authority="", time_ms=1_767_225_600_000, accession="A1")
        await asyncio.to_thread(send_film, film, addresses["gateway"]["dicom"])

        async with httpx.AsyncClient(trust_env=False, timeout=30) as client:
            patients = f"http://{targets['web']}/api/v1/patients"
            assert (await client.get(patients)).status_code == 401
            assert (await client.get(patients, headers={"Authorization": f"Bearer {TOKEN}"})).status_code == 200

            async def query(expression):
                try:
                    answer = await client.get(f"http://127.0.0.1:{port}/api/v1/query", params={"query": expression})
                except httpx.ConnectError:
                    return []
                assert answer.status_code in (200, 503), answer.text
                return answer.is_success and answer.json()["data"]["result"]

            for expression in monitored_expressions():
                try:
                    await eventually(lambda expression=expression: query(expression))
                except AssertionError as error:
                    pytest.fail(f"{expression}: {error}")

            exposed = {
                each["metric"]["__name__"] for each in await query('count by (__name__) ({__name__=~"ardswatch_.+"})')
            }
            documented = (ROOT / "docs/monitoring.md").read_text()
            assert [
                name
                for name in exposed
                if f"`{re.sub('^ardswatch_|_(bucket|sum|count)$', '', name)}`" not in documented
            ] == []


def monitored_expressions():
    """Each panel's queries, and each metric that a rule reads."""
    panels = json.loads((COMPOSE / "grafana/dashboards/ardswatch.json").read_text())["panels"]
    queries = [
        target["expr"].replace("$__rate_interval", "1m") for panel in panels for target in panel.get("targets", [])
    ]
    return queries + sorted(set(re.findall(r"(?<![:\w])ardswatch_\w+", (COMPOSE / "prometheus/rules.yml").read_text())))
