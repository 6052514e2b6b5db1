"""The state of each criterion, from an assessment, and what imaging adds to the risk."""

from ardswatch.processors.assessment import Assessment
from ardswatch.processors.definitions import IMAGING_WITHIN_MS, TIMING_WITHIN_MS
from ardswatch.processors.events import Imaging
from ardswatch.processors.hypoxaemia import Hypoxaemia
from ardswatch.processors.records import Criteria, State
from ardswatch.processors.rules import Rules
from ardswatch.processors.studies import shows_bilateral
from ardswatch.processors.times import HOUR_MS

CLEAR_GAS_HOLDS_MS = 24 * HOUR_MS

# No open data pairs films with ICU time series, so these three are chosen, not fitted.
IMAGING_ODDS_RATIO = 3.0
IMAGING_HALF_LIFE_MS = 24 * HOUR_MS
IMAGING_NEUTRAL = 0.3  # about the share of hypoxaemic ICU patients who have bilateral opacities


def open_episode(assessment: Assessment) -> Hypoxaemia | None:
    episodes = assessment.episodes
    return episodes[-1] if episodes and assessment.clock_ms < episodes[-1].until_ms else None


def timing_start_ms(assessment: Assessment) -> int | None:
    """The first need for oxygen, else the admission."""
    return assessment.admitted_ms if assessment.oxygen_since_ms is None else assessment.oxygen_since_ms


def timing(assessment: Assessment, onset_ms: int) -> State:
    start_ms = timing_start_ms(assessment)
    if start_ms is None:
        return "unknown"
    return "met" if onset_ms - start_ms <= TIMING_WITHIN_MS else "not_met"


def imaging(studies: tuple[Imaging, ...], first_ms: int, last_ms: int, rules: Rules) -> tuple[State, Imaging | None]:
    """Judge the studies within 48 h of a span of hypoxaemia: the first that meets the criterion, else the latest."""
    near = [study for study in studies if first_ms - IMAGING_WITHIN_MS <= study.time_ms <= last_ms + IMAGING_WITHIN_MS]
    if not near:
        return "unknown", None
    deciding = next((study for study in near if shows_bilateral(study, rules) == "met"), near[-1])
    return shows_bilateral(deciding, rules), deciding


def criteria_of(assessment: Assessment, episode: Hypoxaemia | None, origin: State, rules: Rules) -> Criteria:
    clock_ms, verdict = assessment.clock_ms, assessment.verdict
    first_ms, last_ms = (episode.first.time_ms, episode.last.time_ms) if episode else (clock_ms, clock_ms)
    oxygenation: State = "unknown"
    if verdict and verdict.severity and episode:
        oxygenation = "met"
    elif verdict and not verdict.severity and clock_ms - verdict.time_ms <= CLEAR_GAS_HOLDS_MS:
        oxygenation = "not_met"
    pictured = imaging(assessment.studies, first_ms, last_ms, rules)[0] if assessment.studies else "unknown"
    return Criteria(timing(assessment, first_ms), pictured, oxygenation, origin)


def fuse(risk: float, study: Imaging, clock_ms: int) -> float:
    """Multiply the odds by up to three for the latest study, fading with its age. Imaging never lowers a risk.

    >>> film = Imaging(0, "film", bilateral=1.0)
    >>> [round(fuse(0.1, film, hours * HOUR_MS), 3) for hours in (0, 24, 49)]
    [0.25, 0.161, 0.1]
    """
    age_ms = max(0, clock_ms - study.time_ms)
    strength = (study.bilateral - IMAGING_NEUTRAL) / (1 - IMAGING_NEUTRAL)
    if strength <= 0 or age_ms > IMAGING_WITHIN_MS:
        return risk
    odds_ratio: float = IMAGING_ODDS_RATIO ** (strength * 0.5 ** (age_ms / IMAGING_HALF_LIFE_MS))
    return max(risk, risk * odds_ratio / (1 - risk + risk * odds_ratio))
