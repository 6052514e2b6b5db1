"""The broker's jars: named by Maven coordinates, pinned by checksum, and downloaded once.

`python -m ardswatch.streams.kafka.jars VERSION > streams/kafka/jars.txt` moves to another release of Kafka.
"""

import hashlib
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import platformdirs

from ardswatch.processors.errors import InputError

MAVEN_CENTRAL = "https://repo.maven.apache.org/maven2"
_PINS = Path(__file__).with_name("jars.txt")


def broker_jars(
    repository: str = MAVEN_CENTRAL, cache: Path | None = None, abandoned: Event | None = None
) -> list[Path]:
    """The class path. Jars that the cache lacks are downloaded, with a progress bar."""
    folder = cache or platformdirs.user_cache_path("ardswatch") / "jars"
    pins = [line.split() for line in _PINS.read_text().splitlines()]
    jars = {folder / ("-".join(name.split(":")[1:]) + ".jar"): (name, int(size), sha256) for name, size, sha256 in pins}
    if missing := {jar: pin for jar, pin in jars.items() if not jar.exists()}:
        folder.mkdir(parents=True, exist_ok=True)
        _download(missing, repository, folder, abandoned or Event())
    return list(jars)


def _download(missing: dict[Path, tuple[str, int, str]], repository: str, folder: Path, abandoned: Event) -> None:
    from jgo.maven import MavenContext
    from tqdm import tqdm

    def fetch(jar: Path) -> int:
        if abandoned.is_set():
            raise InterruptedError
        name, size, sha256 = missing[jar]
        group, artifact, version = name.split(":")
        try:
            fetched = maven.project(group, artifact).at_version(version).artifact().resolve()
        except (OSError, RuntimeError) as error:
            raise InputError(
                f"cannot download {name} for the embedded Kafka broker from {repository} ({type(error).__name__}). "
                "Check the network, name a mirror with --maven-repository, or use your own cluster with --kafka."
            ) from None
        if _sha256(fetched) != sha256:
            raise InputError(f"{name} from {repository} does not have the expected checksum, so it was not kept")
        fetched.replace(jar)  # so that an interrupted download never looks complete
        return size

    total = sum(size for _, size, _ in missing.values())
    with (
        tempfile.TemporaryDirectory(dir=folder) as scratch,
        tqdm(desc="Downloading Kafka (once)", total=total, unit="B", unit_scale=True, disable=None) as bar,
        ThreadPoolExecutor(8) as pool,
    ):
        maven = MavenContext(repo_cache=Path(scratch), local_repos=[], remote_repos={"main": repository}, timeout=30)
        for size in pool.map(fetch, missing):
            bar.update(size)


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


if __name__ == "__main__":
    import jgo

    for found in jgo.resolve(f"org.apache.kafka:kafka_2.13:{sys.argv[1]}+org.slf4j:slf4j-simple:1.7.36"):
        path = found.resolve()
        print(f"{found.groupId}:{found.artifactId}:{found.version}", path.stat().st_size, _sha256(path))
