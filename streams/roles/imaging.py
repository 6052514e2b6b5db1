"""Chest films: the DICOM receiver and the film agent."""

from pathlib import Path

from click import FloatRange, Option
from click import Path as PathType

from ardswatch.streams.kafka.topics import Topic
from ardswatch.streams.roles import GATEWAY, WORKER, Service
from ardswatch.streams.roles.core import FILE, PORT

PREVIEWS = Topic("ardswatch.film-previews", retention_days=4, partitions=1)

RUNTIME_OPTIONS = [
    Option(["--triton"], metavar="HOST:PORT", help="Triton's gRPC endpoint. [default: score films in this process]"),
    Option(["--triton-deadline"], type=FloatRange(0, 60, min_open=True), default=10.0, help="Seconds for one call."),
    Option(["--triton-ca"], type=FILE, help="PEM certificates to trust, to reach Triton over TLS."),
    Option(
        ["--film-models"],
        type=PathType(exists=True, file_okay=False, path_type=Path),
        help="A folder from `train film` or `train lungs`. [default: the shipped models]",
    ),
]

OPTIONS = [
    Option(["--dicom-host"], default="127.0.0.1", help="Off loopback, this needs --dicom-allow or --dicom-client-ca."),
    Option(["--dicom-port"], type=PORT, default=11112),
    Option(["--dicom-allow"], multiple=True, metavar="NETWORK", help="Take films only from here. Repeatable."),
    Option(["--dicom-cert"], type=FILE, help="PEM certificate, to serve DICOM over TLS."),
    Option(["--dicom-key"], type=FILE, help="Its private key, unless that is in the same file."),
    Option(["--dicom-client-ca"], type=FILE, help="Take films only from clients with a certificate that this signed."),
    Option(["--film-keep-hours"], type=FloatRange(0, 87600, min_open=True), default=96.0, help="Of received files."),
    *RUNTIME_OPTIONS,
]

TOPICS = [PREVIEWS]

SERVICES = [
    Service("dicom", GATEWAY, "ardswatch.streams.imaging.gateway:run"),
    Service("films", WORKER, "ardswatch.streams.imaging.agent:run", essential=False),
]
