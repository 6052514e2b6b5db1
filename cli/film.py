from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from ardswatch.streams.roles.imaging import RUNTIME_OPTIONS


@click.command(params=list(RUNTIME_OPTIONS))
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, readable=False))
@click.option(
    "--heatmap",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write each scored film here as a PNG, coloured where the model saw opacity.",
)
def command(files: tuple[str, ...], heatmap: Path | None, **runtime: Any) -> None:
    """Score chest films for opacities in both lungs.

    FILES are DICOM, PNG or JPEG files, or folders of them. Each gives one line of JSON, in order, with either
    `bilateral`, a probability, or `refused`, the reason why it was not scored.
    """
    import json
    import os
    from concurrent.futures import ThreadPoolExecutor

    from tqdm import tqdm

    from ardswatch.models.film.heatmap import overlay
    from ardswatch.models.film.refusal import Refused
    from ardswatch.models.film.scorer import FilmScorer
    from ardswatch.streams.imaging.runtime import chosen_runtime

    names = list(_expanded(files))
    scorer = FilmScorer(chosen_runtime(**runtime))
    if heatmap:
        heatmap.mkdir(mode=0o700, parents=True, exist_ok=True)

    def line(name: str, picture_name: str) -> dict[str, Any]:
        try:
            finding = scorer.score(Path(name))
        except Refused as refusal:
            return {"file": name, "refused": str(refusal)}
        scored = {"file": name, "bilateral": round(finding.bilateral, 5)}
        if heatmap is None:
            return scored
        overlay(finding).save(heatmap / picture_name)
        return scored | {"heatmap": str(heatmap / picture_name)}

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        for result in tqdm(pool.map(line, names, _picture_names(names)), total=len(names), delay=2, disable=None):
            tqdm.write(json.dumps(result, ensure_ascii=True))


def _expanded(files: tuple[str, ...]) -> Iterator[str]:
    for name in files:
        if not Path(name).is_dir():
            yield name
        elif found := sorted(str(path) for path in Path(name).rglob("[!.]*") if path.is_file()):
            yield from found
        else:
            raise click.BadParameter(f"the folder {name} holds no files", param_hint="FILES")


def _picture_names(names: list[str]) -> Iterator[str]:
    """PACS exports call a film IM0001 in every folder, and a PNG film must not be replaced by its own heat map."""
    seen: dict[str, int] = {}
    for name in (Path(name).name for name in names):
        count = seen[name.lower()] = seen.get(name.lower(), 0) + 1
        yield f"{name}.heatmap.png" if count == 1 else f"{name}.heatmap-{count}.png"
