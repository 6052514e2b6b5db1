"""A bundle on disk: `manifest.json` and one JSON file for each set of trees. Loading one runs none of its content."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from ardswatch.models.trees import Tree, Trees
from ardswatch.processors.errors import InputError
from ardswatch.processors.policy import Policy

FORMAT = 1
MANIFEST = "manifest.json"

_MemberName = Annotated[str, Meta(pattern="^[a-z0-9_]+$")]


class Route(Struct, frozen=True, omit_defaults=True):
    """Log odds: the intercept plus each member's output times its weight."""

    intercept: float
    weights: Annotated[dict[str, float], Meta(min_length=1)]
    with_any: tuple[str, ...] = ()  # if given, the route applies only where one of these features is known
    with_none: tuple[str, ...] = ()  # or only where none of these is


Forecast: TypeAlias = tuple[Route, ...]
"""The highest of the routes that apply gives the risk."""


def rescaled(forecast: Forecast, slope: float, intercept: float) -> Forecast:
    return tuple(
        replace(
            route,
            intercept=intercept + slope * route.intercept,
            weights={member: slope * weight for member, weight in route.weights.items()},
        )
        for route in forecast
    )


class Manifest(Struct, kw_only=True):
    format: int = FORMAT
    version: str = ""
    recipe: str
    feature_set: str
    features: tuple[str, ...]
    members: dict[_MemberName, str] = {}  # the SHA-256 of each `<member>.json`
    risk: Forecast | None  # None where the training stays had no such onsets
    risk_sf: Forecast | None
    policy: Policy | None = None  # the default
    operating_points: dict[str, Policy] = {}
    budgets: list[tuple[float, Policy]] = []  # each policy after the share of hours that it warned for, rising
    reference: dict[str, tuple[float, float, float]] = {}  # the inputs' quartiles, to measure drift against
    record: dict[str, Any] = {}  # how it was made


class _Format(Struct):
    format: int


def write_bundle(folder: Path, manifest: Manifest, members: Mapping[str, Trees]) -> Manifest:
    """The version is a digest of the content. The manifest names the members' digests, so half a bundle never loads."""
    files = {name: msgspec.json.encode(trees.trees) + b"\n" for name, trees in members.items()}
    manifest = replace(manifest, version="", members={name: _digest(content) for name, content in files.items()})
    manifest.version = f"{manifest.recipe}-{_digest(msgspec.json.encode(manifest))[:10]}"
    check_writable(folder)
    for name, content in files.items():
        (folder / f"{name}.json").write_bytes(content)
    (folder / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest), indent=1) + b"\n")
    return manifest


def check_writable(folder: Path) -> None:
    """A bundle may replace a bundle, and nothing else."""
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.glob("*.json")):
        try:
            read_manifest(folder)
        except InputError:
            raise InputError(f"{folder} holds JSON files that are not a bundle's: give an empty folder") from None


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder} has no {MANIFEST}: give a folder that `ardswatch train` wrote")
    content = path.read_bytes()
    try:
        if (found := msgspec.json.decode(content, type=_Format).format) > FORMAT:
            raise InputError(f"{folder} is in format {found}, from a newer ardswatch; this one reads up to {FORMAT}")
        manifest = msgspec.json.decode(content, type=Manifest)
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is damaged: {error}") from None
    for route in (*(manifest.risk or ()), *(manifest.risk_sf or ())):
        features = {*route.with_any, *route.with_none}
        if unknown := (route.weights.keys() - manifest.members.keys()) | (features - set(manifest.features)):
            raise InputError(f"{path} is damaged: a risk rests on {min(unknown)!r}, which it does not list")
    return manifest


def read_members(folder: Path, manifest: Manifest) -> dict[str, Trees]:
    members = {}
    for name, digest in manifest.members.items():
        path = folder / f"{name}.json"
        if not path.is_file() or _digest(content := path.read_bytes()) != digest:
            raise InputError(f"{path} is missing or damaged, or belongs to another bundle")
        try:
            members[name] = Trees(msgspec.json.decode(content, type=list[Tree]), len(manifest.features))
        except ValueError as error:
            raise InputError(f"{path} is damaged: {error}") from None
    return members


def _digest(content: bytes) -> str:
    return hashlib.sha256(content.strip()).hexdigest()  # a checkout may change the line end
