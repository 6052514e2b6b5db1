"""All that the routes work with."""

from datetime import datetime

from ardswatch.models.engine import Engine
from ardswatch.processors.features import latest
from ardswatch.processors.times import to_datetime
from ardswatch.streams.clock import wall_ms
from ardswatch.streams.imaging.previews import Previews
from ardswatch.streams.roles.delivery import receivers
from ardswatch.streams.service.context import Context
from ardswatch.streams.web.audit import Audit
from ardswatch.streams.web.bodies import PatientInFull, Study
from ardswatch.streams.web.census import Census, Chart
from ardswatch.streams.web.follower import Follower
from ardswatch.streams.web.pulse import Pulse, Trouble
from ardswatch.streams.web.ranking import Ranking
from ardswatch.streams.web.store import Store
from ardswatch.streams.web.tokens import User


class Board:
    def __init__(self, context: Context, engine: Engine) -> None:
        self.engine = engine
        self.publish_action = context.publish_action
        self.census = Census()
        self.ranking = Ranking(self.census, engine.rules.stale_after_ms, engine.bundle.explain)
        self.store = Store(context.folder("board") / "copy.sqlite")
        self.follower = Follower(context.cluster, self.census, self.store)
        self.pulse = Pulse(context.cluster, self.follower, receivers(context.settings))
        self.audit = Audit(context.producer, context.ingress)
        self.previews = Previews(context.cluster)

    def setting(self, user: User) -> tuple[datetime, list[Trouble], str, bool, float]:
        """The fields of a `Setting`."""
        return to_datetime(wall_ms()), self.pulse.troubles(), *user, self.engine.bundle.policy.threshold

    def pictures(self, chart: Chart) -> list[str]:
        studies = chart.assessment.studies if chart.assessment else ()
        return [study.evidence for study in studies if study.source == "film" and study.evidence]

    def onset(self, chart: Chart) -> datetime | None:
        """What a verdict is about: the open ARDS alert, else the stay's latest hypoxaemia."""
        alerted = (alert.onset for alert in chart.alerts.values() if alert.kind == "ards")
        return next(alerted, chart.risk.onset if chart.risk else None)

    def in_full(self, chart: Chart, user: User) -> PatientInFull:
        row, assessment = self.ranking.row(chart, wall_ms()), chart.assessment
        full = PatientInFull(*self.setting(user), row.patient, None, None, None, [], row.drivers, [])
        if assessment is None:
            return full
        age, male = (latest.read(assessment.latest, name, assessment.clock_ms) for name in ("age", "male"))
        full.age, full.male = age[1] if age else None, bool(male[1]) if male else None
        full.admitted = None if assessment.admitted_ms is None else to_datetime(assessment.admitted_ms)
        full.onsets = [to_datetime(episode.first.time_ms) for episode in assessment.episodes]
        for study in reversed(assessment.studies):
            is_film = study.source == "film"
            full.studies.append(
                Study(
                    to_datetime(study.time_ms),
                    study.source,
                    study.bilateral,
                    None if is_film else study.evidence or None,
                    study.cardiac_hint or None,
                    study.evidence or None if is_film else None,
                )
            )
        return full
