"""The pipeline itself, and the settings that every process has."""

from pathlib import Path

from click import Choice, FloatRange, IntRange, Option
from click import Path as PathType

from ardswatch.streams.kafka import topics
from ardswatch.streams.roles import WORKER, Service

PORT = IntRange(0, 65535)
FILE = PathType(exists=True, dir_okay=False, path_type=Path)
EMBEDDED_KAFKA_PORT = 9092

KAFKA_OPTIONS = [
    Option(["--kafka"], metavar="HOST:PORT", help="Brokers of your cluster, with commas. [default: the embedded one]"),
    Option(["--kafka-tls"], is_flag=True, help="Reach Kafka over TLS."),
    Option(["--kafka-ca"], type=FILE, help="PEM certificates to trust for Kafka, in place of the system's."),
    Option(["--kafka-cert"], type=FILE, help="PEM client certificate for Kafka."),
    Option(["--kafka-key"], type=FILE, help="Its private key, unless that is in the same file."),
    Option(["--kafka-username"], help="SASL user."),
    Option(["--kafka-password"], help="SASL password. Give it as ARDSWATCH_KAFKA_PASSWORD, which `ps` does not show."),
    Option(
        ["--kafka-sasl-mechanism"],
        type=Choice(["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"], case_sensitive=False),
        default="SCRAM-SHA-512",
    ),
    Option(["--topic-prefix"], default="", help="Put before every topic and group, so that sites can share a cluster."),
    Option(
        ["--data-dir"],
        type=PathType(file_okay=False, path_type=Path),
        help="Where the embedded broker and the services keep their data. [default: your user data folder]",
    ),
]

OPTIONS = [
    Option(["--role"], multiple=True, help="Run only this: gateway, worker, web, or a service's name. Repeatable."),
    *KAFKA_OPTIONS,
    Option(["--kafka-port"], type=PORT, help="Port of the embedded broker. [default: 9092, or any if that is taken]"),
    Option(["--partitions"], type=IntRange(1, 1000), help="Of new topics. [default: 2 embedded, 12 with --kafka]"),
    Option(["--replication"], type=IntRange(1), help="Of new topics. [default: 3, or as many as there are brokers]"),
    Option(["--retention-days"], type=FloatRange(0, 3650, min_open=True), default=7.0, help="Of new topics."),
    Option(["--maven-repository"], metavar="URL", help="A mirror of Maven Central, for the embedded broker's jars."),
    Option(["--http-host"], default="127.0.0.1", help="Address of the board, FHIR, metrics and health."),
    Option(["--http-port"], type=PORT, default=8080),
    Option(["--http-cert"], type=FILE, help="PEM certificate, to serve HTTPS."),
    Option(["--http-key"], type=FILE, help="Its private key, unless that is in the same file."),
    Option(["--log-level"], type=Choice(["debug", "info", "warning", "error"], case_sensitive=False), default="info"),
]

TOPICS = topics.PIPELINE

SERVICES = [
    Service("decoder", WORKER, "ardswatch.streams.agents.decoder:run"),
    Service(
        "agents", WORKER, "ardswatch.streams.agents.service:run", prepare="ardswatch.streams.agents.service:prepare"
    ),
]
