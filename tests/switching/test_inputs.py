import pytest

from replay_compare.velocity_script import load_script
from servotwin_core.errors import InputError
from servotwin_core.policy_files import named_files


@pytest.mark.parametrize(
    ("items", "files"),
    [
        (["a b,c.onnx"], {"main": "a b,c.onnx"}),
        (["walk=w.onnx", "Stand=s.onnx"], {"walk": "w.onnx", "stand": "s.onnx"}),
        (["walk=w,1.onnx, stand=s.onnx"], {"walk": "w,1.onnx", "stand": "s.onnx"}),
        (["lr=1,seed=2.onnx"], {"main": "lr=1,seed=2.onnx"}),
        (["walk=lr=1,seed=2.onnx"], {"walk": "lr=1,seed=2.onnx"}),
    ],
)
def test_policies_are_named_and_a_file_with_an_odd_name_stays_whole(items, files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lr=1,seed=2.onnx").touch()
    assert named_files(items) == files


@pytest.mark.parametrize(
    ("items", "cause"),
    [
        (["a.onnx", "b.onnx"], "its own name"),
        (["auto=a.onnx"], "another name"),
        (["walk="], "lacks its file"),
    ],
)
def test_unusable_policy_names_are_refused(items, cause):
    with pytest.raises(InputError, match=cause):
        named_files(items)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("s.csv", "time,vx,vy,wz,Notes\n1,0.3,0,0,go\n2.5,0,0,-1,\n"),
        ("s.csv", "\ufeffA turn\r\nWZ [rad/s];Time (s);vx\r\n0;1;0,3\r\n\r\n-1;2,5;0\r\n"),
        ("s.yaml", "format_version: 1\nsteps:\n- {time: 1, vx: 0.3}\n- {time: 2.5, wz: -1}\n"),
        ("s.YML", "- {time: 1, vx: 0.3}\n- {time: 2.5, wz: -1}\n"),
    ],
)
def test_a_script_gives_the_same_steps_however_it_was_saved(name, text, tmp_path):
    (tmp_path / name).write_text(text)
    script = load_script(tmp_path / name)
    twists = [script.at(t).tolist() for t in (0.99, 1, 2.49, 2.5, 99)]
    assert twists == [[0, 0, 0], [0.3, 0, 0], [0.3, 0, 0], [0, 0, -1], [0, 0, -1]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,vx\n2,0.3\n2,0\n", "not how long it lasts"),
        ("time,vx,wz\n0,0.3,\n", "line 2: wz needs a number"),
        ("time,vx,wz\n0,0.3,0\n5,0", "too few cells"),
        ("time,wz (deg/s)\n0,30\n", "unknown column 'wz \\(deg/s\\)'"),
        ("time,vx,VX\n0,1,2\n", "given twice"),
        ("time,vx,,wz\n1,0.1,0.2,0\n", "line 2: column 3 holds the number 0.2"),
        ("time,vx,,\n1,0,3,\n", "decimal comma"),
        ("time,vx,notes\n1,0,3\n", "decimal comma"),
        ("0,0.3,0,0\n", "no header row"),
        ("time,vx\n", "at least 1"),
    ],
)
def test_a_script_that_could_be_misread_is_refused(text, cause, tmp_path):
    (tmp_path / "s.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_script(tmp_path / "s.csv")
