"""The gateways for HL7 over MLLP and FHIR over HTTP."""

from click import Option

from ardswatch.streams.roles import GATEWAY, Service
from ardswatch.streams.roles.core import FILE, PORT

OPTIONS = [
    Option(["--mllp-host"], default="127.0.0.1", help="Off loopback, this needs --mllp-allow or --mllp-client-ca."),
    Option(["--mllp-port"], type=PORT, default=2575),
    Option(["--mllp-allow"], multiple=True, metavar="NETWORK", help="An address or network that may send. Repeatable."),
    Option(["--mllp-cert"], type=FILE, help="PEM certificate, to take MLLP over TLS."),
    Option(["--mllp-key"], type=FILE, help="Its private key, unless that is in the same file."),
    Option(["--mllp-client-ca"], type=FILE, help="Senders must show a certificate signed by one of these."),
    Option(
        ["--fhir-token"], help="Bearer token of FHIR senders, needed off loopback. Give it as ARDSWATCH_FHIR_TOKEN."
    ),
]

SERVICES = [
    Service("mllp", GATEWAY, "ardswatch.streams.gateways:run_mllp"),
    Service("fhir", GATEWAY, "ardswatch.streams.gateways:run_fhir"),
]
