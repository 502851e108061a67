import pytest
from typer.testing import CliRunner

from servotwin.cli import _app
from servotwin_core.errors import InputError
from servotwin_core.robot import load_robot
from support import ROOT, builtin, robot_file


def copy(*arguments):
    return CliRunner().invoke(_app, ["robot", *map(str, arguments)])


@pytest.mark.parametrize("name", sorted(each.stem for each in (ROOT / "config" / "robots").iterdir()))
def test_a_copy_is_the_same_robot_with_its_comments(name, tmp_path):
    assert copy(name, "--out", tmp_path / "mine.yaml").exit_code == 0
    mine, original = load_robot(tmp_path / "mine.yaml"), builtin(name)
    assert mine.model_dump(exclude={"model"}) == original.model_dump(exclude={"model"})
    assert mine.model == (original.model and original.model.resolve())
    assert (tmp_path / "mine.yaml").read_text().count("#") == robot_file(name).read_text().count("#")


@pytest.mark.parametrize("name", ["so101", "microban"])
def test_a_model_beside_the_copy_moves_with_it(name, tmp_path):
    (first := tmp_path / "first").mkdir()
    (first / "my: scene #2.xml").touch()
    copy(name, "--model", first / "my: scene #2.xml", "--out", first / "mine.yaml")
    moved = first.rename(tmp_path / "second")
    assert load_robot(moved / "mine.yaml").model == moved / "my: scene #2.xml"


def test_nothing_is_overwritten_or_written_for_a_missing_model(tmp_path):
    (taken := tmp_path / "taken.yaml").write_text("mine")
    assert isinstance(copy("so101", "--out", taken).exception, InputError)
    assert "no such MJCF" in str(copy("so101", "--out", tmp_path / "new", "--model", "absent.xml").exception)
    assert [(each, each.read_text()) for each in tmp_path.iterdir()] == [(taken, "mine")]
