import json

import numpy as np
import pytest
import trustme
from click.testing import CliRunner
from PIL import Image
from sklearn.metrics import roc_auc_score

from ardswatch.cli.main import build
from ardswatch.streams.kafka.broker import free_port
from support.films import picture
from support.triton import TritonServer


def film(*arguments):
    result = CliRunner().invoke(build(), ["film", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_accuracy_on_the_test_split(film_rows):
    rows = [row for row in film_rows if row["source"] == "nih_rsna" and row["split"] == "test"]
    lines = film(*(row["file"] for row in rows))
    assert [line["file"] for line in lines] == [str(row["file"]) for row in rows]
    scores, truth = np.array([line["bilateral"] for line in lines]), np.array([row["bilateral"] == "1" for row in rows])
    ap = np.array([row["view"] == "AP" for row in rows])
    opaque = np.array([row["rsna_class"] == "Lung Opacity" for row in rows])
    assert roc_auc_score(truth, scores) >= 0.895  # just under what the model card states
    assert roc_auc_score(truth[ap], scores[ap]) >= 0.845
    assert roc_auc_score(truth[opaque], scores[opaque]) >= 0.80


def test_a_folder_of_dicom_files(shared):
    lines = film(shared / "data/films/dicom")
    assert len(lines) == 6
    for line in lines:
        assert line.keys() == {"file", "bilateral" if "/chest_" in line["file"] else "refused"}


def test_heat_maps_of_films_with_one_name_and_an_empty_file(tmp_path, chest):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "IM1").write_bytes(picture(chest))
    (tmp_path / "no").touch()
    first, empty, second = film(tmp_path / "a/IM1", tmp_path / "no", tmp_path / "b/IM1", "--heatmap", tmp_path / "x/y")
    assert empty["refused"] == "the file is empty"
    assert first["heatmap"] != second["heatmap"]
    assert Image.open(first["heatmap"]).size == Image.open(second["heatmap"]).size == chest.shape[::-1]


def test_triton_and_the_in_process_runtime_agree(triton, film_rows):
    files = [row["file"] for row in film_rows[::250]]
    served, local = film(*files, "--triton", triton.address), film(*files)
    assert [line["bilateral"] for line in served] == pytest.approx([line["bilateral"] for line in local], abs=0.01)


def test_triton_over_tls(tmp_path, chest):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "server")
    (tmp_path / "film.png").write_bytes(picture(chest))
    with TritonServer(tmp_path, "--grpc-use-ssl=1", f"--grpc-server-cert={pem}", f"--grpc-server-key={pem}") as server:
        (line,) = film(tmp_path / "film.png", "--triton", server.address, "--triton-ca", tmp_path / "ca")
    assert "bilateral" in line


@pytest.mark.parametrize(
    ("address", "cause"), [("127.0.0.1:{}", "not answering"), ("http://127.0.0.1:{}", "HOST:PORT")]
)
def test_no_triton_is_an_error_and_not_a_refusal(tmp_path, chest, address, cause):
    (tmp_path / "film.png").write_bytes(picture(chest))
    result = CliRunner().invoke(build(), ["film", str(tmp_path / "film.png"), "--triton", address.format(free_port())])
    assert cause in str(result.exception)
    assert not result.stdout
