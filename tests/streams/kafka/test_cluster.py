import asyncio
import itertools

import pytest
import trustme
from kafka import KafkaAdminClient
from kafka.admin import ConfigResource, ConfigResourceType, ScramMechanism, UserScramCredentialUpsertion

from ardswatch.processors.errors import InputError
from ardswatch.streams.kafka.broker import Broker, free_port
from ardswatch.streams.kafka.cluster import Cluster
from ardswatch.streams.kafka.topics import EVENTS, PIPELINE, RISK
from ardswatch.streams.service.process import running
from ardswatch.streams.service.settings import make_settings
from support.kafka import NO_FSYNC
from support.pipeline import observations, published


def test_no_topic_keeps_data_for_ever(cluster):
    resources = [ConfigResource(ConfigResourceType.TOPIC, cluster.prefix + name) for name in cluster.partitions]
    with KafkaAdminClient(**cluster.client_options()) as admin:
        topics = admin.describe_configs(resources)["topic"]
    assert len(topics) >= len(PIPELINE)
    for name, settings in topics.items():
        assert "delete" in settings["cleanup.policy"]["value"], name
        assert 0 < int(settings["segment.ms"]["value"]) < int(settings["retention.ms"]["value"]), name


def test_new_topics_follow_those_that_exist_and_a_mismatch_is_refused(broker):
    cluster = Cluster(broker.address, "follow.")
    cluster.ensure_topics([EVENTS], partitions=3)
    cluster.ensure_topics([EVENTS, RISK], partitions=5)
    assert cluster.partitions == {EVENTS.name: 3, RISK.name: 3}

    cluster = Cluster(broker.address, "mismatch.")
    cluster.ensure_topics([EVENTS], partitions=1)
    cluster.ensure_topics([RISK._replace(by_patient=False)], partitions=2)
    with pytest.raises(InputError, match="need the same number"):
        cluster.ensure_topics([EVENTS, RISK], partitions=1)


@pytest.mark.parametrize(
    ("servers", "settings", "cause"),
    [
        ("kafka://host:9092", {}, "HOST:PORT"),
        ("host", {}, "HOST:PORT"),
        ("host:1", {"kafka_username": "a"}, "go together"),
        ("host:1", {"kafka_username": "a", "kafka_password": "b", "kafka_sasl_mechanism": "PLAIN"}, "in the clear"),
        ("host:1", {"kafka_ca": __file__}, "PEM"),
        ("host:1", {"topic_prefix": "ward 1/"}, "letters, digits"),
    ],
)
def test_wrong_settings_are_explained(servers, settings, cause):
    with pytest.raises(InputError, match=cause):
        Cluster.from_settings(make_settings(**settings), servers)


async def test_the_pipeline_runs_over_tls_with_a_client_certificate_and_scram(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    for name in ("server", "client"):
        pair = authority.issue_cert("127.0.0.1")
        (tmp_path / f"{name}.pem").write_bytes(_pkcs8(pair.private_key_pem.bytes()) + pair.cert_chain_pems[0].bytes())
    port, secure, controller = (free_port() for _ in range(3))
    properties = NO_FSYNC | {
        "listeners": f"PLAINTEXT://127.0.0.1:{port},SASL_SSL://127.0.0.1:{secure},CONTROLLER://127.0.0.1:{controller}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT",
        "controller.quorum.voters": f"1@127.0.0.1:{controller}",
        "sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
            "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        ),
        "listener.name.sasl_ssl.ssl.client.auth": "required",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": str(tmp_path / "server.pem"),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": str(tmp_path / "ca.pem"),
    }
    good = {
        "kafka": f"127.0.0.1:{secure}",
        "kafka_ca": tmp_path / "ca.pem",
        "kafka_cert": tmp_path / "client.pem",
        "kafka_username": "icu",
        "kafka_password": "made up for this test",
        "data_dir": tmp_path / "data",
    }
    with Broker(tmp_path / "kafka", port, properties=properties) as broker:
        with KafkaAdminClient(bootstrap_servers=broker.address) as admin:
            user = UserScramCredentialUpsertion("icu", ScramMechanism.SCRAM_SHA_512, good["kafka_password"])
            admin.alter_user_scram_credentials([user])

        async with running(make_settings(any_ports=True, role=["decoder,agents"], partitions=1, **good)) as process:
            await process.context.accept(observations("7", fio2=60, peep=8, pao2=70), key=b"7")
            await process.drained()
            assert [alert["kind"] for alert in (await published(process.context.cluster))[1]] == ["oxygenation"]

        for mistake, refusal, cause in [
            ({"kafka_password": "another"}, InputError, "refused the user name or the password"),
            ({"kafka_ca": None}, InputError, "--kafka-ca"),
        ]:
            with pytest.raises(refusal, match=cause):
                await asyncio.to_thread(
                    Cluster.from_settings(make_settings(**good | mistake), good["kafka"]).find_topics, []
                )


def _pkcs8(pem):
    """Kafka reads no other form of key."""
    from cryptography.hazmat.primitives import serialization as forms

    key = forms.load_pem_private_key(pem, None)
    return key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption())


async def test_a_task_that_is_cancelled_while_its_consumer_closes_stops(cluster):
    """A lost cancellation leaves a service running, with its files locked against the one that replaces it."""

    async def close_and_go_on(closing, closed):
        async with cluster.consumer(RISK, fetch_max_wait_ms=20):
            closing.set()
        closed.set()
        await asyncio.Event().wait()

    for turns in itertools.count():  # of the event loop, so that every moment of the closing is tried
        closing, closed = asyncio.Event(), asyncio.Event()
        task = asyncio.create_task(close_and_go_on(closing, closed))
        await closing.wait()
        for _ in range(turns):
            await asyncio.sleep(0)
        too_late = closed.is_set()
        task.cancel()
        await asyncio.wait([task], timeout=10)
        assert task.cancelled(), turns
        if too_late:
            break
    assert turns > 1
