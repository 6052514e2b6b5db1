"""Delivery of alerts to a webhook and to the hospital's alarm system."""

from types import SimpleNamespace

from click import Option

from ardswatch.streams.kafka.topics import Topic
from ardswatch.streams.roles import WORKER, Service
from ardswatch.streams.roles.core import FILE

DELIVERIES = Topic("ardswatch.deliveries", retention_days=90, compacted=True, by_patient=True)

OPTIONS = [
    Option(["--webhook-url"], metavar="URL", help="POST each alert that should page someone to here."),
    Option(["--webhook-secret"], help="The key that signs them. Give it as ARDSWATCH_WEBHOOK_SECRET."),
    Option(["--webhook-ca"], type=FILE, help="PEM certificates to trust for the webhook, in place of the system's."),
    Option(["--webhook-allow-http"], is_flag=True, help="Send to another host without TLS."),
    Option(["--alarm-url"], metavar="URL", help="Send the same alerts as HL7 ORU^R40 to mllp://HOST:PORT or mllps://."),
    Option(["--alarm-application"], default="", help="The receiving application, for MSH-5."),
    Option(["--alarm-facility"], default="", help="The facility, for MSH-4 and MSH-6."),
    Option(["--alarm-ca"], type=FILE, help="PEM certificates to trust for mllps://, in place of the system's."),
    Option(["--alarm-cert"], type=FILE, help="PEM client certificate for mllps://."),
    Option(["--alarm-key"], type=FILE, help="Its private key, unless that is in the same file."),
    Option(["--deliver-marked"], is_flag=True, help="Also deliver replayed and silenced alerts, to test a receiver."),
]

TOPICS = [DELIVERIES]

SERVICES = [
    Service("webhook", WORKER, "ardswatch.streams.delivery.webhook:run", essential=False),
    Service("alarm", WORKER, "ardswatch.streams.delivery.alarm:run", essential=False),
]


def receivers(settings: SimpleNamespace) -> list[str]:
    """Those that are configured. Each is the name of a service and of its consumer group."""
    return [name for name, url in (("webhook", settings.webhook_url), ("alarm", settings.alarm_url)) if url]
