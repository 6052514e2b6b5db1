import click
import pytest
from click.testing import CliRunner

from ardswatch.cli._settings import feed_tables, make_configurable
from ardswatch.processors.errors import InputError


@pytest.fixture
def run(tmp_path):
    @click.command()
    @click.option("--mllp-port", default=2575)
    @click.option("--role", "roles", multiple=True)
    def command(mllp_port, roles):
        click.echo((mllp_port, roles, feed_tables()))

    def invoke(toml, *flags, **environment):
        (tmp_path / "site.toml").write_text(toml, encoding="utf-8")
        arguments = ["--config", str(tmp_path / "site.toml"), *flags]
        return CliRunner().invoke(command, arguments, env=environment, catch_exceptions=False).output.strip()

    make_configurable(command)
    return invoke


def test_a_flag_beats_a_variable_which_beats_the_file(run):
    assert run("") == "(2575, (), {})"
    assert run('\ufeffMLLP-Port = 1\nrole = "web"\n[feeds.lab]') == "(1, ('web',), {'lab': {}})"
    assert run("mllp_port = 1", ARDSWATCH_MLLP_PORT="2").startswith("(2,")
    assert run("mllp_port = 1", "--mllp-port", "3", ARDSWATCH_MLLP_PORT="2").startswith("(3,")


@pytest.mark.parametrize(("toml", "cause"), [("mlp_port = 1", "did you mean 'mllp_port'"), ("port: 1", "line 1")])
def test_a_mistake_in_the_file_is_named(run, toml, cause):
    with pytest.raises(InputError, match=cause):
        run(toml)
