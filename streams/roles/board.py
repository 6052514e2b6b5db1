"""The ward board and the HTTP API."""

from click import Option

from ardswatch.streams.kafka.topics import Topic
from ardswatch.streams.roles import WEB, Service
from ardswatch.streams.roles.core import FILE

AUDIT = Topic("ardswatch.audit", retention_days=2 * 365, partitions=1)

OPTIONS = [
    Option(["--http-tokens"], type=FILE, help="Who may use the board and the API: a file from `ardswatch token`."),
    Option(
        ["--http-token"],
        multiple=True,
        metavar="NAME:TOKEN",
        help="One more clinician's token. Give it as ARDSWATCH_HTTP_TOKEN, which `ps` does not show.",
    ),
    Option(
        ["--http-proxy-from"],
        multiple=True,
        metavar="NETWORK",
        help="Address of a proxy that signs users in and names them in a header. Repeatable.",
    ),
    Option(["--http-user-header"], default="X-Forwarded-User", help="The header in which that proxy names the user."),
    Option(["--http-name"], multiple=True, help="A host name under which browsers reach this server. Repeatable."),
]

TOPICS = [AUDIT]

SERVICES = [Service("board", WEB, "ardswatch.streams.web.service:run")]
