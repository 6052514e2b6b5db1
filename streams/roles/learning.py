"""The learner: calibration, alert precision and drift, measured in service."""

from ardswatch.streams.kafka.topics import Topic
from ardswatch.streams.roles import WORKER, Service

LEARNER_STATE = Topic("ardswatch.learner-state", retention_days=90, compacted=True, partitions=1)

TOPICS = [LEARNER_STATE]
SERVICES = [Service("learner", WORKER, "ardswatch.streams.learning.service:run", essential=False)]
