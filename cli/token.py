from pathlib import Path

import click


@click.command()
@click.argument("name")
@click.option(
    "--http-tokens",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file of tokens that `serve` reads. It is made if it is missing.",
)
@click.option("--read-only", is_flag=True, help="The user can look but not act, as suits a wall display.")
@click.option("--revoke", is_flag=True, help="Remove the user.")
def command(name: str, http_tokens: Path, read_only: bool, revoke: bool) -> None:
    """Give a user a token for the ward board and the API.

    The token is printed once, and replaces the user's earlier one. A running service takes the change at once.
    """
    from ardswatch.streams.web import tokens

    if revoke:
        tokens.revoke(http_tokens, name)
    else:
        click.echo(tokens.issue(http_tokens, name, read_only=read_only))
