from pathlib import Path

import click


@click.command()
@click.argument("name", required=False, type=click.Choice(["risk", "alert", "audit", "row", "openapi"]))
@click.option("--folder", type=click.Path(file_okay=False, path_type=Path), help="Write one file for each in here.")
def command(name: str | None, folder: Path | None) -> None:
    """Print the JSON Schema of a topic's records, or the OpenAPI description of the HTTP API."""
    import json

    from ardswatch.streams.web.schemas import schemas

    chosen = {each: schema for each, schema in schemas().items() if name in (None, each)}
    if folder is None:
        return click.echo(json.dumps(chosen[name] if name else chosen, indent=2))
    folder.mkdir(parents=True, exist_ok=True)
    for each, schema in chosen.items():
        (folder / f"{each}.json").write_text(json.dumps(schema, indent=2) + "\n", encoding="utf-8")
    return None
