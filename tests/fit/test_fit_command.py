"""`servotwin fit`, its file, and the real recordings."""

import json
import sys

import numpy as np
import pytest

from mujoco_sim_node.params import load_params
from servotwin import fit
from servotwin.builtin import params_file
from servotwin.cli import main
from servotwin_core.errors import InputError
from servotwin_identify.fit import load_fit
from servotwin_logs import formats
from support import SHARED


@pytest.fixture
def servotwin(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["servotwin", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def files(tmp_path, logs_of):
    chirp, steps = logs_of(delay=0.025, friction_base=0.08)
    paths = [tmp_path / name for name in ("chirp.csv", "[red]steps.csv", "again.csv")]
    for log, path in zip((chirp, steps, logs_of(delay=0.03)[1]), paths, strict=True):
        formats.save(log, path)
    return paths


def test_the_fit_is_a_parameter_file_and_its_scores_are_those_of_replay(servotwin, files, tmp_path, pendulum):
    out, robot = tmp_path / "fit.json", ("--robot", "pendulum_sts3215")
    status, printed, _ = servotwin(
        "fit",
        files[0],
        "--validate",
        *files[1:],
        *robot,
        "--out",
        out,
        "--fix",
        "friction_base=0.08",
        "--json",
        "-",
    )
    assert status == 0
    result = load_fit(out)
    assert json.loads(printed) == {"report": "fit", **result.to_json()}
    assert load_params(pendulum, out) == result.params
    assert result.params["pendulum"].friction_base == 0.08
    assert result.params["pendulum"].delay == pytest.approx(0.025, abs=5e-4)
    assert result.sources == {"train": [str(files[0])], "validate": list(map(str, files[1:]))}
    score = result.scores["validate"]["pendulum"]
    for flags, expected in (("--params", out), score.after), (("--set", "friction_base=0.08"), score.before):
        replayed = json.loads(servotwin("replay", *files[1:], *robot, *flags, "--json", "-")[1])
        assert replayed["joints"]["pendulum"]["mae_rad"] == pytest.approx(expected, rel=0.01)


def test_out_replaces_an_earlier_fit_but_never_a_recording(servotwin, files, tmp_path):
    command = "fit", files[0], "--robot", "pendulum_sts3215", "--servo-model", "pace", "--out"
    bam = tmp_path / "bam.json"
    bam.write_text('{"entries": []}')
    for precious in (files[0], bam):
        before = precious.read_bytes()
        status, _, error = servotwin(*command, precious)
        assert status == 2 and "choose another name" in error and precious.read_bytes() == before
    for _ in range(2):
        status, printed, _ = servotwin(*command, tmp_path / "fit.json")
        assert status == 0 and "friction_base" in printed and "held out" in printed


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--valdate"], "no such option: --valdate"),
        (["--validate"], "at least one more"),
        (["--bound", "delay=0.1"], "NAME=LOW,HIGH"),
        (["--params", "so101_sag"], "did you mean 'so101_sage'"),
    ],
)
def test_mistyped_flags_are_refused_with_the_cause(servotwin, files, tmp_path, words, message):
    status, _, error = servotwin(
        "fit", files[0], "--robot", "pendulum_sts3215", "--out", tmp_path / "f", *words
    )
    assert status == 2 and message in error


@pytest.mark.parametrize(
    ("change", "message"),
    [({"high": True}, "armature.high"), ({"low": 2.0, "high": 1.0}, "`low` is above `high`")],
)
def test_a_mistyped_interval_is_refused(tmp_path, change, message):
    content = json.loads(params_file("so101_sage").read_text())
    content["provenance"]["estimates"]["elbow_flex"]["armature"] |= change
    (tmp_path / "fit.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=message):
        load_fit(tmp_path / "fit.json")


def test_a_plain_parameter_file_is_not_taken_for_a_fit(tmp_path):
    (tmp_path / "plain.json").write_text('{"format_version": 1, "joints": {}}')
    with pytest.raises(InputError, match="not a file that `servotwin fit` wrote"):
        load_fit(tmp_path / "plain.json")


@pytest.mark.shared
def test_the_real_pendulum_keeps_its_measured_gain_and_carries_over_to_four_times_its_p(servotwin, tmp_path):
    logs = sorted((SHARED / "xl330-pendulum" / "train").iterdir())
    stiff = [log for log in logs if json.loads(log.read_text())["kp"] == 800]
    soft = [log for log in logs if log not in stiff]
    assert servotwin("fit", *soft, "--validate", *stiff, "--out", tmp_path / "fit.json")[0] == 0
    found = load_fit(tmp_path / "fit.json")
    assert found.params["pendulum"].error_gain_ratio == pytest.approx(1, abs=0.03)  # As the logged PWM shows.
    assert found.scores["validate"]["pendulum"].after <= 0.033


@pytest.mark.shared
def test_the_real_pendulum_scores_30_mrad_at_a_gain_that_the_fit_has_not_seen(servotwin, tmp_path):
    train, validation = (
        sorted((SHARED / "xl330-pendulum" / part).iterdir()) for part in ("train", "validation")
    )
    assert servotwin("fit", *train, "--validate", *validation, "--out", tmp_path / "fit.json")[0] == 0
    assert load_fit(tmp_path / "fit.json").scores["validate"]["pendulum"].after <= 0.0305


@pytest.mark.shared
def test_the_real_arm_scores_under_5_mrad_on_motions_that_the_fit_has_not_seen():
    """The mean over seeds, as another processor's rounding changes one fit as much as another seed does."""
    train, validation = (sorted((SHARED / "so101-arm" / part).iterdir()) for part in ("train", "validation"))
    fits = [fit(train, "so101", validate=validation, seed=seed) for seed in range(5)]
    # The gripper's log is not in radians.
    errors = [s.after for each in fits for joint, s in each.scores["validate"].items() if joint != "gripper"]
    assert sum(errors) / len(errors) <= 0.0049


@pytest.mark.shared
def test_the_real_arms_table_and_its_one_odd_log_are_found_where_the_windows_mislead(servotwin, tmp_path):
    logs = [each for each in sorted((SHARED / "so101-arm" / "train").iterdir()) if "elbow" not in each.name]
    assert servotwin("fit", *logs, "--robot", "so101", "--seed", "3", "--out", tmp_path / "fit.json")[0] == 0
    found = load_fit(tmp_path / "fit.json")
    assert found.params["gripper"].table_height == pytest.approx(0, abs=0.015)  # The base stands on it.
    (odd,) = (each for each in found.warnings if "seems recorded" in each)
    assert "chirp_sweep: seems recorded with an acceleration limit of about 40 " in odd


@pytest.mark.shared
def test_the_built_in_fit_of_the_real_arm_scores_what_its_file_says(servotwin):
    logs = sorted((SHARED / "so101-arm" / "validation").iterdir())
    joints = json.loads(
        servotwin("replay", *logs, "--robot", "so101", "--params", "so101_sage", "--json", "-")[1]
    )
    claimed = load_fit(params_file("so101_sage")).scores["validate"]
    errors = [joints["joints"][name]["mae_rad"] for name in claimed]
    assert errors == pytest.approx([score.after for score in claimed.values()], rel=0.05)
    assert np.mean(errors[:5]) <= 0.0075
