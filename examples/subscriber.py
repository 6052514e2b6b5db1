import json
import os

from kafka import KafkaConsumer

server, prefix = os.getenv("ARDSWATCH_KAFKA", "127.0.0.1:9092"), os.getenv("ARDSWATCH_TOPIC_PREFIX", "")
alerts = KafkaConsumer(prefix + "ards.alerts", bootstrap_servers=server, group_id="pager", auto_offset_reset="earliest")
for record in alerts:
    alert = json.loads(record.value)  # may come twice, with the same "id"
    print("MUTED" if alert["replay"] or alert["silenced"] else "LIVE", alert["patient"], alert["summary"], flush=True)
