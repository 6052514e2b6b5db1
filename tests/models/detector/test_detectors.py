"""Constructed stays, where the right answer is known: ARDS lowers SpO2 from its onset, or shows only in imaging."""

import json
import math
import pickle
from collections import Counter

import numpy as np
import pytest

from ardswatch.models.detector import levy, load_detector
from ardswatch.models.detector.evaluation import evaluate_detector
from ardswatch.models.detector.examples import detect, record
from ardswatch.models.detector.labels import Label, Span, truths
from ardswatch.models.detector.training import train_detector
from ardswatch.processors.errors import InputError
from ardswatch.processors.events import Imaging
from ardswatch.processors.stays import Stays
from ardswatch.processors.times import DAY_MS
from support.timelines import Run, at, hours, ms

ONSET = 17


def stay(patient, ards, seed, sign="spo2", until=49):
    noise = np.random.default_rng(seed)
    events = [at(0, patient=patient, admitted=1, age=noise.uniform(20, 90))]
    for hour in range(1, until, 2):
        ill = ards and hour >= ONSET
        spo2 = (85 if ill and sign == "spo2" else 96) + noise.uniform(-2, 2)
        events.append(at(hour, patient=patient, spo2=spo2, heart_rate=noise.uniform(60, 120)))
        if sign == "imaging" and hour == ONSET:
            concepts = ("bilateral opacity" if ill else "no opacity", f"noise {noise.integers(1000)}", f"own {seed}")
            events.append(at(hour, Imaging(ms(hour), "report", float(ill), concepts=concepts), patient=patient))
    return events


def site(first, count=40, sign="spo2"):
    people = [(f"p{number}", number % 2 == 0, number) for number in range(first, first + count)]
    stays = Stays.from_events(event for person in people for event in stay(*person, sign))
    return stays, [Label("", ((name, ""),), None, ards, ms(ONSET) if ards else None) for name, ards, _ in people]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folders = {}

    def trained(recipe, sign="spo2", **options):
        if (recipe, sign) not in folders:
            folder = tmp_path_factory.mktemp(recipe)
            folders[recipe, sign] = folder, train_detector(*site(0, sign=sign), folder, recipe, **options)
        return folders[recipe, sign]

    return trained


def test_levy_finds_the_sign_and_its_onset_in_new_patients(trained):
    folder, manifest = trained("levy")
    assert manifest.linear.terms[0].feature.startswith("spo2")
    assert manifest.linear.terms[0].weight < 0
    figures = evaluate_detector(*site(100), folder)
    assert (figures["auroc"]["value"], figures["specificity"]["value"]) == (1, 1)
    assert figures["sensitivity"]["value"] >= 0.7
    assert 1 <= figures["delay_hours_median"]["value"] <= 15
    assert not figures["trained_on_these_labels"]
    assert evaluate_detector(*site(0), folder)["trained_on_these_labels"]


def test_levy_gains_from_concepts_only_what_they_hold(trained):
    folder, manifest = trained("levy", "imaging")
    results = manifest.training["cross_validation"]
    assert results["structured data"]["auroc"]["low"] < 0.5 < results["structured data"]["auroc"]["high"]
    assert results["with report concepts"]["auroc"]["value"] == 1
    assert manifest.linear.terms[0].feature == "report: bilateral opacity"
    assert evaluate_detector(*site(100, sign="imaging"), folder)["auroc"]["value"] == 1


def test_pai_decides_after_two_days(trained):
    folder, manifest = trained("pai")
    assert all(result["auroc"]["value"] == 1 for result in manifest.training["cross_validation"].values())
    figures = evaluate_detector(*site(100), folder)
    assert (figures["auroc"]["value"], figures["delay_hours_median"]["value"]) == (1, 47 - ONSET)
    (short,) = detect(Stays.from_events(stay("p", True, 0, until=40)), load_detector(folder), 1).values()
    assert math.isnan(short.probability)


def test_pai_joins_imaging_to_its_members(trained):
    folder, manifest = trained("pai", "imaging", combination="maximum")
    results = manifest.training["cross_validation"]
    assert results["maximum"]["auroc"]["low"] < 0.5
    assert results["maximum with imaging"]["auroc"]["value"] == 1
    assert evaluate_detector(*site(100, sign="imaging"), folder)["sensitivity"]["value"] == 1


@pytest.mark.parametrize("recipe", ["levy", "pai"])
def test_a_detector_raises_and_ends_an_alert_through_the_fusion_agent(trained, recipe):
    detector = pickle.loads(pickle.dumps(load_detector(trained(recipe)[0])))
    ill = [
        at(0, admitted=1, age=50),
        *(at(hour, spo2=80 if 17 <= hour < 50 else 97, heart_rate=90) for hour in range(1, 120)),
    ]
    start, end = Run(*ill, detector=detector).alerts
    assert (start.kind, start.phase, end.phase, start.episode) == ("ards", "start", "end", end.episode)
    assert hours(start.onset) == hours(start.time) == {"levy": 18, "pai": 47}[recipe]
    assert not Run(*stay("p1", False, 7), detector=detector).alerts


def test_training_sees_the_windows_that_the_live_detector_sees(trained):
    detector, (stays, _) = load_detector(trained("levy")[0]), site(100, 2)
    _, examples = record(stays, "levy", 1)
    for span, detection in detect(stays, detector, 1).items():
        example = examples[span.key]
        assert [seen.time_ms for seen in example.trained] == [ms(hour) for hour in range(6, 47, 6)]
        rows = np.array([seen.values for seen in example.applied])
        chosen = rows[:, [levy.FEATURES.index(name) for name in detector.model.features]]
        assert detection.probability == pytest.approx(detector.model.predict(chosen).max())


def test_a_monitors_brief_artefact_is_not_a_windows_minimum():
    monitor = [at(minute / 60, spo2=50 if minute == 60 else 96, heart_rate=80) for minute in range(125)]
    (example,) = record(Stays.from_events(monitor), "levy", 1)[1].values()
    assert example.applied[0].values[levy.FEATURES.index("spo2 min")] == 96


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "from a newer ardswatch"),
        ({"threshold": "high"}, "is damaged"),
        ({"sha256": {}}, "belongs to another detector"),
        ({"recipe": "levy"}, "needs the feature"),
    ],
)
def test_a_bundle_that_cannot_be_trusted_is_refused(trained, tmp_path, change, message):
    with pytest.raises(InputError, match=r"has no detector\.json"):
        load_detector(tmp_path)
    for file in trained("pai")[0].iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes())
    manifest = tmp_path / "detector.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(InputError, match=message):
        load_detector(tmp_path)


def test_labels_that_cannot_train_are_refused(tmp_path):
    stays, labels = site(0, 18)
    with pytest.raises(InputError, match="needs 10 people with ARDS and 10 without, and has 9 and 9"):
        train_detector(stays, labels, tmp_path, "levy")
    with pytest.raises(InputError, match="row 5: Levy's recipe needs the onset"):
        train_detector(stays, [labels[0]._replace(place="row 5", onset_ms=None)], tmp_path, "levy")


def test_a_label_is_of_the_stay_of_its_onset():
    spans, counts = (
        [Span(("p", "", number), ms(1000 * number), ms(1000 * number + 300)) for number in (0, 1)],
        Counter(),
    )

    def said(*labels):
        found = truths([Label("row 2", (("p", ""),), *label) for label in labels], spans, 7 * DAY_MS, counts)
        return {key[2]: truth.ards for key, truth in found.items()}

    assert said((None, False, None)) == {0: False, 1: False}
    assert said((None, True, ms(1010))) == {1: True}
    assert said((1, False, None), (2, True, None)) == {0: False, 1: True}
    assert said((None, True, ms(200))) == {0: False}
    assert counts["onsets past the horizon, taken as no ARDS"] == 1
    with pytest.raises(InputError, match="row 2: an earlier row says something else"):
        said((None, False, None), (None, True, ms(10)))
    with pytest.raises(InputError, match="row 2: onset is more than 7 days before"):
        said((None, True, ms(-200)))
