import json

from click.testing import CliRunner

from ardswatch.cli.main import build


def test_each_file_gets_a_line_and_a_refusal_does_not_stop_the_rest(tmp_path):
    contents = {"a": "No pneumothorax at 30°. Bilateral opacities.".encode("cp1252"), "b": b"", "c": b"%PDF-1.7"}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    result = CliRunner().invoke(build(), ["report", *(str(tmp_path / name) for name in "bcda"), "-"], "Clear lungs.")
    empty, pdf, missing, read, piped = map(json.loads, result.stdout.splitlines())
    assert result.exit_code == 1
    assert ("empty" in empty["refused"], "plain text" in pdf["refused"], "No such" in missing["refused"]) == (True,) * 3
    assert read == {
        "file": str(tmp_path / "a"),
        "bilateral": "present",
        "evidence": "Bilateral opacities.",
        "cardiac_hint": "",
    }
    assert piped["bilateral"] == "absent"
