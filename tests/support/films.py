"""Real films, DICOM files made of them, and DCMTK."""

import csv
import io
import shutil
import subprocess
import time

import pytest


@pytest.fixture(scope="session")
def scorer():
    from ardswatch.models.film.scorer import FilmScorer

    return FilmScorer()


@pytest.fixture(scope="session")
def film_rows(shared):
    """The rows of labels.csv, with `file` and `mask` as paths."""
    folder = shared / "data/films"
    with (folder / "labels.csv").open() as file:
        rows = list(csv.DictReader(file))
    return [row | {name: row[name] and folder / row[name] for name in ("file", "mask")} for row in rows]


@pytest.fixture(scope="session")
def white_lungs(shared):
    """The pixels of a film with dense opacities in both lungs."""
    return pixels_of(shared / "data/films/images/nih_00004344_002.jpg")


@pytest.fixture(scope="session")
def chest():
    from ardswatch.streams.imaging.staging import DEMO_FILM

    return pixels_of(DEMO_FILM)


def pixels_of(path):
    import numpy as np
    from PIL import Image

    with Image.open(path) as image:
        return np.asarray(image)


def enlarged(pixels, side_px, bits=12):
    import numpy as np
    from PIL import Image

    size = [round(side * side_px / max(pixels.shape)) for side in reversed(pixels.shape)]
    levels = np.asarray(Image.fromarray(pixels).convert("F").resize(size, Image.Resampling.BICUBIC))
    return np.rint(np.clip(levels, 0, 255) * (2**bits - 1) / 255).astype(np.uint16)


def picture(pixels, image_format="PNG", **options):
    from PIL import Image

    Image.fromarray(pixels).save(file := io.BytesIO(), image_format, **options)
    return file.getvalue()


def dicom_file(pixels, bits=None, photometric="MONOCHROME2", ago_s=60, **tags):
    """A CR image of patient 1001 of authority H. A tag given as None is left out."""
    from pydicom import Dataset, uid

    dataset = Dataset()
    dataset.set_pixel_data(pixels, photometric, bits or 8 * pixels.itemsize)
    taken = time.gmtime(time.time() - ago_s)
    usual = {
        "SOPClassUID": uid.ComputedRadiographyImageStorage,
        "Modality": "CR",
        "PatientID": "1001",
        "IssuerOfPatientID": "H",
        "AccessionNumber": "A1",
        "StudyDate": time.strftime("%Y%m%d", taken),
        "StudyTime": time.strftime("%H%M%S", taken),
        "TimezoneOffsetFromUTC": "+0000",
    }
    for keyword, value in (usual | tags).items():
        if value is not None:
            setattr(dataset, keyword, value)
    return saved(dataset)


def saved(dataset):
    dataset.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def item(**tags):
    from pydicom import Dataset

    dataset = Dataset()
    dataset.update(tags)
    return dataset


def dcmtk(program, *arguments):
    """Run one of DCMTK's programs. pynetdicom installs scripts of the same names, so those are passed over."""
    import os
    import sys

    folders = [folder for folder in os.get_exec_path() if not folder.startswith(sys.prefix) and "shims" not in folder]
    path = shutil.which(program, path=os.pathsep.join(["/usr/bin", *folders]))
    if not path:
        pytest.skip("needs DCMTK: run .ci/install/imaging.sh")
    return subprocess.run([path, *map(str, arguments)], capture_output=True, text=True, errors="replace", timeout=120)


def storescu(address, folder, data, *options):
    (folder / "sent.dcm").write_bytes(data)
    return dcmtk("storescu", "-v", "-R", *options, *address.split(":"), folder / "sent.dcm")
