import io
import random
import struct
import zlib
from pathlib import Path

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid
from pydicom.data import get_testdata_file
from pydicom.encaps import encapsulate

from ardswatch.models.film.reading import read_film
from ardswatch.models.film.refusal import MAX_FILE_BYTES, Refused
from support.films import dcmtk, dicom_file, enlarged, item, picture, saved


def difference(one, other):
    """The mean difference between two files as read, in grey levels."""
    return np.abs(np.asarray(read_film(one), float) - np.asarray(read_film(other))).mean()


def refusal(data):
    with pytest.raises(Refused) as caught:
        read_film(data)
    return f"{caught.value.kind}: {caught.value}"


def with_frame(data, syntax, frame, **tags):
    dataset = pydicom.dcmread(io.BytesIO(data))
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.PixelData = encapsulate([frame])
    dataset["PixelData"].VR = "OB"
    dataset.update(tags)
    return saved(dataset)


def converted(tmp_path, data, command):
    (tmp_path / "in.dcm").write_bytes(data)
    done = dcmtk(*command.split(), tmp_path / "in.dcm", tmp_path / "out.dcm")
    assert done.returncode == 0, done.stderr
    return (tmp_path / "out.dcm").read_bytes()


@pytest.fixture(scope="module")
def deep(chest):
    return enlarged(chest, 1001)


pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom")

LOSSLESS = ["dcmconv +ti", "dcmconv +tb", "dcmconv +td", "dcmconv -F +ti", "dcmcrle", "dcmcjpls"]


@pytest.mark.parametrize("command", [*LOSSLESS, "dcmcjpeg +e1", "dcmcjpeg +e1 +fs 8"])
@pytest.mark.parametrize("depth", ["8", "8 in 16", "12", "16", "signed"])
def test_lossless_encodings_change_nothing(tmp_path, chest, command, depth):
    data = {
        "8": lambda: dicom_file(chest),
        "8 in 16": lambda: dicom_file(chest.astype(np.uint16), 8),
        "12": lambda: dicom_file(enlarged(chest, 301), 12),
        "16": lambda: dicom_file(enlarged(chest, 301, 16)),
        "signed": lambda: dicom_file(enlarged(chest, 301).astype(np.int16) - 2048, 12),
    }[depth]()
    assert difference(converted(tmp_path, data, command), data) == 0


@pytest.mark.parametrize("command", ["dcmcjpeg +eb", "dcmcjpeg +ee", "dcmcjpls +en"])
def test_lossy_encodings_change_little(tmp_path, deep, command):
    data = dicom_file(deep, 12)
    assert difference(converted(tmp_path, data, command), data) < 1


@pytest.mark.parametrize(("signed", "stream_signed"), [(False, False), (True, True), (True, False)])
def test_jpeg_2000_with_any_sign(chest, signed, stream_signed):
    import imagecodecs

    values = enlarged(chest, 433)
    values = values.astype(np.int16) - 2048 if signed else values
    packed = values if signed == stream_signed else values.view(np.uint16) & 0xFFF
    frame = imagecodecs.jpeg2k_encode(packed, codecformat="j2k", bitspersample=12)
    data = dicom_file(values, 12)
    assert difference(with_frame(data, uid.JPEG2000Lossless, frame), data) == 0


def test_a_real_film_is_the_same_in_jpeg_2000():
    plain, packed = (pydicom.data.get_testdata_file(name, download=False) for name in ("RG1_UNCR.dcm", "RG1_J2KR.dcm"))
    assert difference(Path(plain), Path(packed)) < 0.02


@pytest.mark.parametrize("side_px", [1152, 1303, 2305])
@pytest.mark.parametrize("wavelet_levels", [0, 5])
def test_jpeg_2000_is_decoded_to_half_its_size_where_it_can_be_and_reads_the_same(chest, side_px, wavelet_levels):
    import imagecodecs

    from ardswatch.models.film.pixels import stored_values

    values = enlarged(chest, side_px)
    frame = imagecodecs.jpeg2k_encode(values, codecformat="j2k", bitspersample=12, resolutions=wavelet_levels + 1)
    plain = dicom_file(values, 12)
    packed = with_frame(plain, uid.JPEG2000Lossless, frame)
    assert len(stored_values(pydicom.dcmread(io.BytesIO(packed)))) == -(-len(values) // (2 if wavelet_levels else 1))
    assert difference(packed, plain) < 0.05
    assert refusal(with_frame(plain, uid.JPEG2000Lossless, frame[: len(frame) // 4 * 2])).startswith("unreadable")


def test_monochrome1_and_inverse_presentation_are_turned_bone_bright(deep):
    for tags in ({"photometric": "MONOCHROME1"}, {"PresentationLUTShape": "INVERSE"}):
        assert difference(dicom_file(4095 - deep, 12, **tags), dicom_file(deep, 12)) < 0.01
    both = dicom_file(4095 - deep, 12, "MONOCHROME1", PresentationLUTShape="INVERSE")
    assert difference(both, dicom_file(deep, 12)) < 0.01


def test_rescale_then_window(chest):
    tags = {"RescaleSlope": -2, "RescaleIntercept": 1000, "WindowCenter": [750, 0], "WindowWidth": [201, 9]}
    shown = np.clip(175 - chest.astype(int), 0, 100).astype(np.uint8)
    assert difference(dicom_file(chest, **tags), picture(shown)) < 1


def test_a_window_that_shows_nothing_is_ignored(deep):
    assert difference(dicom_file(deep, 12, WindowCenter=20, WindowWidth=40), dicom_file(deep, 12)) == 0
    assert difference(dicom_file(deep, 12, WindowCenter="", WindowWidth=0), dicom_file(deep, 12)) == 0


@pytest.mark.parametrize("sequence", ["ModalityLUTSequence", "VOILUTSequence"])
def test_look_up_tables(chest, sequence):
    table = (np.arange(256) ** 2).astype(np.uint16)
    lut = item(LUTDescriptor=[256, 0, 16])
    lut.add_new("LUTData", "OW", table.tobytes())
    assert difference(dicom_file(chest, **{sequence: [lut]}), picture(table[chest])) < 0.01


def test_unused_high_bits_are_ignored(deep):
    dataset = pydicom.dcmread(io.BytesIO(dicom_file(deep, 12)))
    dataset.PixelData = (deep | np.uint16(0x8000) * (deep % 2)).tobytes()
    assert difference(saved(dataset), dicom_file(deep, 12)) == 0


def test_pictures_and_colour(tmp_path, chest, deep):
    colour = np.dstack([chest] * 3)
    sideways = Image.Exif()
    sideways[0x0112] = 6
    same = [
        picture(colour),
        picture(np.dstack([colour, np.full_like(chest, 255)])),
        picture(chest.astype(np.uint16) * 16),
        picture(np.rot90(chest), "JPEG", quality=98, exif=sideways),
        dicom_file(colour, photometric="RGB"),
        *(
            converted(tmp_path, dicom_file(colour, photometric="RGB"), c)
            for c in ("dcmcrle", "dcmcjpls", "dcmcjpeg +eb")
        ),
    ]
    assert max(difference(data, picture(chest)) for data in same) < 1.5
    assert difference(picture(deep), dicom_file(deep, 12)) == 0


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"Modality": "CT"}, "the modality is CT"),
        ({"BodyPartExamined": "LSPINE"}, "the body part is LSPINE"),
        ({"BodyPartExamined": "left knee"}, "the body part is KNEE"),
        ({"ViewPosition": "LL"}, "the view is LL"),
        ({"ViewPosition": "RAO"}, "the view is RAO"),
        ({"PatientOrientation": ["A", "F"]}, "front to back"),
        ({"PatientSpeciesDescription": "Canine"}, "another species"),
        ({"PatientSpeciesCodeSequence": [item(CodeMeaning="Felis catus")]}, "another species"),
        ({"NumberOfFrames": 3}, "3 frames"),
    ],
)
def test_tags_rule_out(chest, tags, cause):
    assert cause in refusal(dicom_file(chest, **tags))


@pytest.mark.parametrize(
    "tags",
    [
        {"Modality": None},
        {"BodyPartExamined": "CHEST ABDOMEN"},
        {"BodyPartExamined": "BRUSTKORB"},
        {"ViewPosition": "AP", "PatientOrientation": ["A", "F"]},
        {"PatientSpeciesDescription": "Homo sapiens"},
    ],
)
def test_tags_that_rule_nothing_out(chest, tags):
    assert difference(dicom_file(chest, **tags), picture(chest)) == 0


def test_what_is_no_film_is_named(tmp_path, chest):
    assert "empty" in refusal(b"")
    assert "not a DICOM, PNG or JPEG" in refusal(b"%PDF-1.7")
    assert "No such file" in refusal(tmp_path / "missing")
    assert "blank" in refusal(picture(np.full_like(chest, 7)))
    assert "too small" in refusal(picture(chest[:50]))
    assert "holds no image" in refusal(
        Path(get_testdata_file("test-SR.dcm")).read_bytes().replace(b"CS\x02\0SR", b"CS\x02\0OT")
    )


def test_small_files_that_claim_vast_images(tmp_path, chest):
    png = bytearray(picture(chest))
    for side in (9000, 60000):
        png[16:24] = struct.pack(">II", side, side)
        png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
        assert refusal(bytes(png)).startswith("too_large")
    assert refusal(dicom_file(chest, Rows=60000, Columns=60000)).startswith("too_large")
    jpeg = picture(chest, "JPEG")
    vast = jpeg.replace(struct.pack(">BHH", 8, *chest.shape), struct.pack(">BHH", 8, 9000, 9000))
    for syntax in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit):
        assert read_film(with_frame(dicom_file(chest), syntax, jpeg))
        assert refusal(with_frame(dicom_file(chest), syntax, vast)).startswith("unreadable")
    deflated = converted(tmp_path, dicom_file(chest), "dcmconv +td")
    meta_end = 144 + int.from_bytes(deflated[140:144], "little")
    assert refusal(deflated[:meta_end] + zlib.compress(bytes(MAX_FILE_BYTES + 1), 1, -15)).startswith("too_large")
    assert "far more elements" in refusal(dicom_file(chest) + bytes(10**7))
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    assert refusal(tmp_path / "huge").startswith("too_large")


@pytest.fixture
def encodings(tmp_path, chest):
    data = dicom_file(enlarged(chest, 200), 12)
    commands = ("dcmcrle", "dcmcjpls", "dcmcjpeg +e1", "dcmcjpeg +ee", "dcmcjpeg +eb")
    wavelets = with_frame(dicom_file(chest), uid.JPEG2000, picture(chest, "JPEG2000", no_jp2=True))
    return [data, wavelets, picture(chest), picture(chest, "JPEG"), *(converted(tmp_path, data, c) for c in commands)]


def test_a_file_or_frame_that_is_cut_short_is_never_read(encodings):
    for data in encodings:
        assert refusal(data[: len(data) * 3 // 4]).startswith("unreadable")
        if data[128:132] == b"DICM" and (dataset := pydicom.dcmread(io.BytesIO(data)))["PixelData"].is_undefined_length:
            frame = pydicom.encaps.get_frame(dataset.PixelData, 0)
            half = with_frame(data, dataset.file_meta.TransferSyntaxUID, frame[: len(frame) // 4 * 2])
            assert refusal(half).startswith("unreadable")


def test_damage_anywhere_gives_a_film_or_a_refusal(encodings):
    rng, refused = random.Random(1), 0
    for data in encodings * 40:
        damaged = bytearray(data)
        for _ in range(rng.randint(1, 8)):
            damaged[rng.randrange(rng.choice([1200, len(data)]))] = rng.randrange(256)
        try:
            assert read_film(bytes(damaged)).mode == "L"
        except Refused:
            refused += 1
    assert refused > 40
