import tarfile

import pytest

from ardswatch.processors.errors import InputError
from ardswatch.streams.tables import read_stays


def instants(stays):
    return {stay[0].patient: [(event.known_ms, sorted(event.readings)) for event in stay] for stay in stays}


@pytest.mark.parametrize(
    ("archive", "table"),
    [("challenge2012_set-a_first500", "challenge2012_a"), ("challenge2019_setA_first500", "challenge2019_a")],
)
def test_the_publishers_files_read_as_the_tables_do(shared, tmp_path, archive, table):
    packed = shared / "data/icu/originals" / f"{archive}.tar.xz"
    with tarfile.open(packed) as file:
        file.extractall(tmp_path, filter="data")
    found = instants(read_stays(tmp_path))
    assert len(found) == 500
    assert found == instants(read_stays(shared / "data/icu" / f"{table}.parquet").select(found))
    assert found == instants(read_stays(packed))


@pytest.mark.parametrize(
    ("good", "bad", "cause"),
    [
        ("Time,Parameter,Value\n00:00,Age,54\n", "7 am,HR,80", "Time is not hours and minutes"),
        ("Time,Parameter,Value\n00:00,Age,54\n", "00:07,HR,fast", "value is not a number"),
        ("HR|O2Sat|ICULOS\n80|NaN|1\n", "80|97|NaN", "ICULOS is empty"),
    ],
)
def test_a_bad_row_is_traced_to_its_own_file(tmp_path, good, bad, cause):
    for name, text in (("1.txt", good), ("2.txt", good + bad), ("3.txt", good)):
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"2.txt, row 3: {cause}"):
        read_stays(tmp_path)
