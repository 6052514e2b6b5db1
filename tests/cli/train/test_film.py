"""Short runs of `train film` and `train lungs`, from a state dict so that nothing is downloaded."""

import csv
import json

import pytest
from click.testing import CliRunner

from ardswatch.cli.main import build
from ardswatch.models.film.networks import LUNGS, SHIPPED, InProcess
from ardswatch.models.film.scorer import FilmScorer
from ardswatch.processors.errors import InputError

torch = pytest.importorskip("torch", reason="needs the train-film extra")
timm = pytest.importorskip("timm", reason="needs the train-film extra")


def train(*arguments):
    result = CliRunner().invoke(build(), ["train", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def table(folder, rows):
    with (folder / "labels.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return folder


@pytest.fixture
def few(film_rows):
    """Eight films to fit on, and four of a patient whom the hash sets aside for validation."""
    from ardswatch.models.film.training.examples import Example, divided

    fitting, validation, _ = divided([Example(None, f"p{number}") for number in range(50)], 10)
    kinds = [[row for row in film_rows if row["bilateral"] == label and row["split"] == "train"][:6] for label in "01"]
    rows = [row for pair in zip(*kinds, strict=True) for row in pair]
    return [row | {"patient_id": (fitting if at < 8 else validation)[0].patient} for at, row in enumerate(rows)]


def test_train_film_from_a_state_dict_gives_a_repository_that_scores_as_pytorch_does(tmp_path, few):
    torch.manual_seed(0)
    state = timm.create_model("densenet121").state_dict()
    torch.save(
        {"state_dict": {f"module.densenet121.{name}": value for name, value in state.items()}}, tmp_path / "w.pt"
    )
    options = ["--weights", tmp_path / "w.pt", "--steps", 1, "--pretraining-steps", 1, "--blocks", 1]
    report = train("film", table(tmp_path, few), "--out", tmp_path / "out", *options)
    assert (report["validation"]["films"], report["validation"]["bilateral"]) == (4, 2)
    assert report["validation"]["brier"] == pytest.approx(report["validation_in_pytorch"]["brier"], abs=0.02)
    assert LUNGS.path(tmp_path / "out").read_bytes() == LUNGS.path(SHIPPED).read_bytes()
    assert 0 < FilmScorer(InProcess(tmp_path / "out")).score(few[-1]["file"]).bilateral < 1


def test_the_densenet_comes_to_imitate_its_teacher_on_films_with_no_label(tmp_path, few, film_rows, monkeypatch):
    from ardswatch.models.film.training import finetuning
    from ardswatch.models.film.training.teacher import Imitation

    torch.manual_seed(0)
    torch.save(timm.create_model("densenet121").state_dict(), tmp_path / "w.pt")
    timm.models.save_for_hf(timm.create_model("convnext_atto"), tmp_path / "teacher", safe_serialization=True)
    costs, drawn, imitate, sample = [], set(), Imitation.forward, finetuning.sample
    monkeypatch.setattr(Imitation, "forward", lambda *given: costs.append(imitate(*given)) or costs[-1])
    monkeypatch.setattr(finetuning, "sample", lambda *given: drawn.add(given[1].bilateral) or sample(*given))
    unlabelled = next(row for row in film_rows if row["source"] == "hannover" and row["split"] == "train")
    rows = [*few, unlabelled | {"patient_id": few[0]["patient_id"]}]
    options = ["--weights", tmp_path / "w.pt", "--teacher", tmp_path / "teacher", "--steps", 6, "--blocks", 1]
    train("film", table(tmp_path, rows), "--out", tmp_path / "out", *options)
    assert drawn == {True, False, None}
    assert len(costs) == 6 and costs[-1] < 0.8 * costs[0]


def test_train_lungs_learns_something_in_a_few_steps(tmp_path, film_rows):
    rows = [row for row in film_rows if row["mask"] and row["source"] == "hannover"]
    report = train("lungs", table(tmp_path, rows), "--out", tmp_path / "out", "--steps", 24)
    assert report["test"]["hannover"]["films"] == 44
    assert report["test"]["hannover"]["dice"] > 0.6
    InProcess(tmp_path / "out")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"split": "test"}, "row 3: this patient has films in both"),
        ({"bilateral": "maybe"}, "row 2: bilateral 'maybe' is unknown"),
        ({"file": "absent.png"}, "row 2: cannot open the file"),
        ({"boxes_xywh": "100 200 50 50"}, "row 2: boxes_xywh takes"),
    ],
)
def test_faults_in_the_table_are_named(tmp_path, few, change, cause):
    with pytest.raises(InputError, match=cause):
        train("film", table(tmp_path, [few[0] | change, *few[1:]]), "--out", tmp_path / "out")


def test_too_few_films_and_wrong_weights_are_named(tmp_path, few):
    with pytest.raises(InputError, match="too few films"):
        train("film", table(tmp_path, few[:8]), "--out", tmp_path / "out")
    torch.save({"fc.weight": torch.zeros(1)}, tmp_path / "other.pt")
    with pytest.raises(InputError, match="neither a DenseNet-121"):
        train("film", table(tmp_path, few), "--out", tmp_path / "out", "--weights", tmp_path / "other.pt")
    torch.save(timm.create_model("densenet121").state_dict(), tmp_path / "w.pt")
    with pytest.raises(InputError, match="gives no ConvNeXt"):
        train("film", tmp_path, "--out", tmp_path / "out", "--weights", tmp_path / "w.pt", "--teacher", tmp_path)
