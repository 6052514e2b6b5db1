from ardswatch.streams.demo.summary import summarise
from support.timelines import Run, at, ms

VITALS = {"heart_rate": 90, "spo2": 95}


def stay(patient, warned_hours, onset_hour=None):
    events = [at(hour, **VITALS, patient=patient) for hour in range(onset_hour or 48)]
    events += [at(onset_hour, pao2=80, fio2=0.5, peep=8, patient=patient)] if onset_hour else []
    return Run(*events, risk=lambda hour: 0.5 * (hour in warned_hours)).alerts


def test_a_warning_counts_only_if_it_was_open_in_the_12_hours_before_an_onset():
    stays = {
        "in time": stay("in time", range(22, 40), onset_hour=30),
        "just ended": stay("just ended", range(20, 22), onset_hour=23),
        "long ended": stay("long ended", range(3), onset_hour=40),
        "on arrival": stay("on arrival", (), onset_hour=1),
        "false": stay("false", (5, 20)),
    }
    alerts = [alert for each in stays.values() for alert in each] + stay("staged", (), onset_hour=9)
    summary = summarise(alerts, dict.fromkeys(stays, (ms(0), ms(48))))
    assert (summary.stays, summary.days, summary.onsets, summary.foreseeable_onsets) == (5, 10, 4, 3)
    assert (summary.leads_h, summary.false_warnings) == ([3, 8], 3)
