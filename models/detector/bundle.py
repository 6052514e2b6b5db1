"""A trained detector on disk: a folder of JSON and XGBoost files. Loading one runs none of its content."""

import hashlib
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

import msgspec
import xgboost

from ardswatch.models.detector import levy, pai
from ardswatch.models.detector.levy import LevyDetector
from ardswatch.models.detector.linear import Linear
from ardswatch.models.detector.pai import Combination, Members, PaiDetector
from ardswatch.processors.errors import InputError

Recipe: TypeAlias = Literal["levy", "pai"]
TrainedDetector: TypeAlias = LevyDetector | PaiDetector

FORMAT = 1
MANIFEST = "detector.json"
_TREE_FILES = ("boosted.ubj", "forest.ubj")


class _Format(msgspec.Struct):
    format: int


class Manifest(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    version: str = ""
    recipe: Recipe
    threshold: Annotated[float, msgspec.Meta(ge=0, le=1)]
    combination: Combination | None = None
    sha256: dict[str, str] = {}
    labels_sha256: str
    training: dict[str, Any]
    linear: Linear


def save_detector(folder: Path, detector: TrainedDetector, labels_sha256: str, training: dict[str, Any]) -> Manifest:
    """The manifest is written last and names the other files' digests, so half a bundle never loads."""
    files: dict[str, bytes] = {}
    shared: dict[str, Any] = {"threshold": detector.threshold, "labels_sha256": labels_sha256, "training": training}
    if isinstance(detector, LevyDetector):
        manifest = Manifest(recipe="levy", linear=detector.model, **shared)
    else:
        members = detector.members
        files = dict(
            zip(_TREE_FILES, (bytes(members.boosted.save_raw()), bytes(members.forest.save_raw())), strict=True)
        )
        manifest = Manifest(recipe="pai", linear=members.linear, combination=detector.combination, **shared)
    manifest.sha256 = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    manifest.version = f"{manifest.recipe}-{hashlib.sha256(msgspec.json.encode(manifest)).hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in (files | {MANIFEST: msgspec.json.format(msgspec.json.encode(manifest))}).items():
        (folder / name).write_bytes(content)
    return manifest


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder} has no {MANIFEST}: give a folder that `ardswatch train detector` wrote")
    try:
        content = path.read_bytes()
        if (found := msgspec.json.decode(content, type=_Format).format) > FORMAT:
            raise InputError(f"{folder} is in format {found}, from a newer ardswatch; this one reads up to {FORMAT}")
        return msgspec.json.decode(content, type=Manifest)
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is damaged: {error}") from None


def load_detector(folder: Path) -> TrainedDetector:
    manifest = read_manifest(folder)
    is_levy = manifest.recipe == "levy"
    for name in manifest.linear.features:
        if name not in (levy if is_levy else pai).FEATURES and not (is_levy and name.startswith(levy.CONCEPT_PREFIX)):
            raise InputError(f"{folder} needs the feature {name!r}, which this ardswatch does not have")
    if is_levy:
        return LevyDetector(manifest.linear, manifest.threshold)
    boosted, forest = (_trees(folder / name, manifest.sha256.get(name)) for name in _TREE_FILES)
    return PaiDetector(Members(boosted, forest, manifest.linear), manifest.combination or "average", manifest.threshold)


def _trees(path: Path, sha256: str | None) -> xgboost.Booster:
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != sha256:
        raise InputError(f"{path} is damaged, or belongs to another detector")
    return xgboost.Booster({"nthread": 1}, model_file=bytearray(content))
