import pytest

from ardswatch.processors.errors import InputError
from ardswatch.processors.stays import Stays
from ardswatch.streams.cohort.labels import read_labels
from ardswatch.streams.tables.conventions import Conventions
from support.timelines import at, ms

STAYS = Stays.from_events(at(0, patient=name, spo2=95) for name in ("007", "=8", "9.55-1", "9.55-2", "55.3-1"))
CLEAN = "patient,authority,ards,onset\n007,,yes,2026-01-14T05:00:00Z\n'=8,,no,\n9,,0,\nunread,,,\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "labels.csv").write_text(text, encoding="utf-8")
        labels = read_labels(tmp_path / "labels.csv", STAYS, Conventions("UTC"))
        return [([patient for patient, _ in label.identities], label.ards, label.onset_ms) for label in labels]

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffAdjudication;;;\r\n\r\n" + CLEAN.upper().replace(",", ";").replace("\n", "\r\n;;;\r\n"),
        CLEAN.replace("2026-01-14T05:00:00Z", "14.01.2026 05:00").replace("yes", "TRUE").replace("no,", "Not ARDS,"),
        CLEAN.replace("2026-01-14T05:00:00Z", "1/14/26 5:00 AM").replace("007,", "007,NORTH"),
    ],
)
def test_labels_as_people_save_them(read, text):
    assert read(text) == [(["007"], True, ms(13 * 24 + 5)), (["=8"], False, None), (["9.55-1", "9.55-2"], False, None)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("yes", "perhaps"), "row 2: ards 'perhaps' is unknown"),
        (CLEAN.replace("2026-01-14T05:00:00Z", "01/02/2026"), "row 2: onset could have the day or the month first"),
        ("patient,ards\n55,yes", "row 2: the patient could be several people"),
        ("patient,ards,stay\n007,yes,0", "row 2: stay is not a count"),
        ("patient,ards\n7,yes", "leading zeros"),
        ("patient,onset\n007,", "missing column ards"),
        ("patient,ards\n007,", "no row has a label"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
