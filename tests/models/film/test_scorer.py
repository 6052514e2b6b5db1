import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps
from pydicom.data import get_testdata_file

from ardswatch.models.film import dicom
from ardswatch.models.film.heatmap import overlay
from ardswatch.models.film.metrics import dice
from ardswatch.models.film.networks import FILM, LUNGS, SHIPPED, InProcess
from ardswatch.models.film.preparation import lungs_input, mask_on_film
from ardswatch.models.film.reading import read_film
from ardswatch.models.film.refusal import Refused
from ardswatch.processors.errors import InputError
from support.films import dicom_file, enlarged, picture, pixels_of

NOT_CHESTS = [
    *("RG3_J2KI.dcm", "693_J2KR.dcm", "explicit_VR-UN.dcm", "CT_small.dcm", "MR2_J2KI.dcm", "US1_J2KI.dcm"),
    *("MR-SIEMENS-DICOM-WithOverlays.dcm", "OT-PAL-8-face.dcm", "mlut_18.dcm", "JPGLosslessP14SV1_1s_1f_8b.dcm"),
]


def test_lung_masks_of_adults(film_rows):
    runtime, scores = InProcess(networks=(LUNGS,)), []
    for row in film_rows:
        if row["split"] == "test" and row["mask"]:
            film = read_film(row["file"])
            found = mask_on_film(runtime.run(LUNGS, lungs_input(film))["mask"][0], film.size)
            scores.append(dice(found, np.asarray(Image.open(row["mask"]).convert("L")) > 127))
    assert len(scores) == 44
    assert np.mean(scores) >= 0.92


def test_another_hospitals_icu_films_are_scored_and_look_worse_than_its_ward_films(scorer, film_rows):
    rows = [row for row in film_rows if row["source"] == "hannover" and row["split"] == "test"]
    scores = {"0": [], "1": []}
    for row in rows[::2]:
        scores[row["in_icu"]].append(scorer.score(row["file"]).bilateral)
    assert np.median(scores["1"]) > np.median(scores["0"]) + 0.2


def test_the_pixels_alone_refuse_other_images_whichever_way_up(scorer, shared, monkeypatch):
    from sklearn.datasets import load_sample_images

    monkeypatch.setattr(dicom, "check_tags", lambda dataset: None)
    files = [
        *(shared / "data/films/dicom").glob("not*"),
        *(get_testdata_file(name, download=False) for name in NOT_CHESTS),
        *load_sample_images().filenames,
    ]
    assert len(files) == 15
    for film in (read_film(Path(file)) for file in files):
        for image in (ImageOps.invert(film), *(film.rotate(angle, expand=True) for angle in (0, 90, 180, 270))):
            with pytest.raises(Refused, match="not a frontal chest radiograph"):
                scorer.score(image)


def test_the_densenet_finds_other_images_strange_even_if_the_lung_network_is_fooled(chest, monkeypatch):
    from ardswatch.models.film.scorer import FilmScorer

    class Fooled(InProcess):
        def run(self, network, image):
            return super().run(network, lungs_input(Image.fromarray(chest)) if network is LUNGS else image)

    monkeypatch.setattr(dicom, "check_tags", lambda dataset: None)
    fooled = FilmScorer(Fooled())
    for name in ("RG3_J2KI.dcm", "explicit_VR-UN.dcm", "OT-PAL-8-face.dcm"):
        with pytest.raises(Refused, match="unlike any film"):
            fooled.score(Path(get_testdata_file(name, download=False)))


def test_films_on_their_side_and_negatives_are_put_right(scorer, white_lungs):
    upright = scorer.score(picture(white_lungs)).bilateral
    for changed in (255 - white_lungs, *(np.rot90(white_lungs, turns) for turns in (1, 2, 3))):
        assert scorer.score(picture(changed)).bilateral == pytest.approx(upright, abs=0.02)


@pytest.fixture(scope="module")
def borderline(scorer, film_rows):
    """Films that score near a half, where a small change moves the probability most."""
    files = (row["file"] for row in film_rows if row["split"] == "test" and row["rsna_class"] == "Lung Opacity")
    near = (file for file in files if 0.3 < scorer.score(file).bilateral < 0.7)
    return [pixels_of(next(near)) for _ in range(4)]


def test_one_film_in_many_encodings_scores_within_two_hundredths(scorer, borderline):
    import pydicom

    from support.films import saved

    for pixels in borderline:
        deep = enlarged(pixels, 1000)
        files = [dicom_file(deep, 12), dicom_file(4095 - deep, 12, "MONOCHROME1"), picture(deep)]
        for syntax, encode in wavelets_and_jpeg_ls().items():
            dataset = pydicom.dcmread(io.BytesIO(files[1]))
            dataset.file_meta.TransferSyntaxUID = syntax
            dataset.add_new("PixelData", "OB", pydicom.encaps.encapsulate([encode(4095 - deep)]))
            files.append(saved(dataset))
        assert np.ptp([scorer.score(file).bilateral for file in files]) < 0.02


def wavelets_and_jpeg_ls():
    import imagecodecs
    from pydicom import uid

    return {
        uid.JPEG2000Lossless: lambda values: imagecodecs.jpeg2k_encode(values, codecformat="j2k", bitspersample=12),
        uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    }


def test_sharpness_is_no_shortcut(scorer, borderline):
    def mean_score(change):
        return np.mean([scorer.score(change(Image.fromarray(pixels))).bilateral for pixels in borderline])

    plain = mean_score(lambda film: film)
    assert mean_score(lambda film: film.resize((224, 224), Image.Resampling.LANCZOS)) == pytest.approx(plain, abs=0.06)
    assert mean_score(lambda film: film.filter(ImageFilter.UnsharpMask(1, 60))) == pytest.approx(plain, abs=0.06)


def test_the_heat_map_lies_on_the_side_of_the_opacity(scorer, film_rows):
    one_sided = [
        row for row in film_rows if row["split"] == "test" and {row["right_boxes"], row["left_boxes"]} == {"0", "1"}
    ][:20]
    right = 0
    for row in one_sided:
        colours = np.asarray(overlay(scorer.score(row["file"])), int)
        left_half, right_half = (half.sum() for half in np.array_split(colours[..., 0] - colours[..., 2], 2, axis=1))
        right += (left_half > right_half) == (row["right_boxes"] == "1")
    assert right >= 16


def test_the_repository_is_small_and_its_configuration_is_tritons():
    from google.protobuf import text_format
    from tritonclient.grpc.model_config_pb2 import ModelConfig

    assert sum(network.path(SHIPPED).stat().st_size for network in (LUNGS, FILM)) < 20e6
    for network in (LUNGS, FILM):
        text = (SHIPPED / network.name / "config.pbtxt").read_text()
        config = text_format.Parse(text, ModelConfig())
        assert text == network.triton_config()
        assert config.backend == "onnxruntime" and config.HasField("dynamic_batching")
        assert {output.name: tuple(output.dims) for output in config.output} == network.outputs


def test_the_graph_means_the_same_without_the_cpus_integer_kernels(scorer, white_lungs):
    """A GPU runs the nodes as they are written, in floating point, and in batches."""
    import onnxruntime

    from ardswatch.models.film.preparation import densenet_input

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    findings = [
        scorer.score(picture(white_lungs)),
        scorer.score(Path(get_testdata_file("RG1_J2KI.dcm", download=False))),
    ]
    batch = np.stack([densenet_input(finding.film, finding.crop) for finding in findings])
    (literal,) = onnxruntime.InferenceSession(FILM.path(SHIPPED), options).run(["bilateral"], {"image": batch})
    assert literal[:, 0] == pytest.approx([finding.bilateral for finding in findings], abs=0.02)


def test_a_model_of_a_newer_format_or_a_broken_one_is_refused(tmp_path):
    onnx = pytest.importorskip("onnx", reason="needs the train-film extra")
    with pytest.raises(InputError, match="is missing"):
        InProcess(tmp_path)
    LUNGS.path(tmp_path).parent.mkdir(parents=True)
    LUNGS.path(tmp_path).write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(InputError, match="cannot be loaded"):
        InProcess(tmp_path)
    model = onnx.load(LUNGS.path(SHIPPED))
    model.model_version = 2
    onnx.save(model, LUNGS.path(tmp_path))
    with pytest.raises(InputError, match="has format 2"):
        InProcess(tmp_path)
