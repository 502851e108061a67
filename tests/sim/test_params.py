import json
import math
import subprocess
import sys

import pytest

from mujoco_sim_node.params import load_params, parse_overrides, save_params
from servotwin_core.errors import InputError
from servotwin_core.sections.simulation import Simulation
from support import builtin

ARM = builtin("so101")
BAM_M1 = {"kt": 1, "R": 2, "armature": 0.01, "friction_base": 0.1, "friction_viscous": 0.2, "q_offset": 0.3}
BAM_M1 |= {"model": "m1", "actuator": "sts3215"}


def written(path, content, encoding="utf-8"):
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding=encoding)
    return path


def ours(**joints):
    return {"format_version": 1, "joints": joints}


def test_each_layer_overrides_the_one_before(tmp_path):
    named = written(tmp_path / "named.json", ours(gripper={"kt": 1, "R": 1, "alpha": 1, "delay": 1}))
    given = written(tmp_path / "given.json", ours(Jaw={"alpha": 3, "delay": 0.3}))
    simulation = Simulation(params=named, set={"R": 2, "alpha": 2, "delay": 2})
    params = load_params(ARM.model_copy(update={"simulation": simulation}), given, {"delay": 0.4})
    jaw = params["gripper"]
    assert (jaw.max_pwm, jaw.kt, jaw.R, jaw.alpha, jaw.delay) == (0.97, 1, 2, 3, 0.4)


def test_a_joints_own_override_wins_in_any_order():
    params = load_params(ARM, overrides=parse_overrides(["elbow_flex.delay=0.1", " delay = 35e-3"]))
    assert (params["elbow_flex"].delay, params["gripper"].delay) == (0.1, 0.035)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("dealy=0.1", "did you mean 'delay'"),
        ("knee.delay=0.1", "choose from: shoulder_pan"),
        ("delay=35", "delay: .*less than or equal to 2"),
        ("delay=-0.1", "delay: .*greater than or equal to 0"),
        ("delay=35ms", "delay=0.035"),
        ("delay", "NAME=NUMBER"),
        ("kt=nan", "kt"),
        ("friction_base=inf", "friction_base"),
        ("max_speed=nan", "max_speed"),
    ],
)
def test_a_bad_override_names_the_cause(setting, cause):
    with pytest.raises(InputError, match=cause):
        load_params(ARM, overrides=parse_overrides([setting]))


def test_saved_parameters_are_strict_json_and_load_back(tmp_path):
    params = load_params(ARM, overrides={"elbow_flex.backlash": 0.02, "max_speed": math.inf})
    save_params(params, tmp_path / "fit.json", {"logs": ["chirp"]})
    content = json.loads((tmp_path / "fit.json").read_text(), parse_constant=pytest.fail)
    assert content["provenance"] == {"logs": ["chirp"]}
    assert load_params(ARM, tmp_path / "fit.json") == params


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_bam_file_reaches_only_its_family_and_clears_the_terms_its_model_lacks(tmp_path, encoding):
    joints = {**ARM.joints, "pendulum": builtin("pendulum_xl330").joints["pendulum"]}
    file = written(tmp_path / "m1.json", BAM_M1 | {"actuator": "xl330", "max_velocity": 3}, encoding)
    params = load_params(ARM.model_copy(update={"joints": joints}), file)
    servo = params["pendulum"]
    assert (servo.kt, servo.max_speed, servo.load_friction_motor, servo.encoder_bias) == (1, 3, 0, 0)
    assert params["gripper"] == load_params(ARM)["gripper"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not valid JSON"),
        ('{"joints": {}, "joints": {}}', "given twice"),
        ([], "not a servo parameter file"),
        (ours() | {"format_version": 2}, "format_version"),
        (ours(knee={}), "unknown joint 'knee'"),
        (ours(gripper={"delay": 0}, Jaw={"delay": 1}), "gripper.*twice"),
        (ours(gripper={"kt": True}), "joints.gripper: kt"),
        (BAM_M1 | {"actuator": "mx64"}, "'mx64', but so101 has only sts3215"),
        (BAM_M1 | {"model": "m9"}, "choose from: m1"),
        (BAM_M1 | {"model": "m3"}, "needs load_friction_base"),
        (BAM_M1 | {"friction_stribeck": 1}, "m1 has no friction_stribeck"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=f"bad.json.*{cause}"):
        load_params(ARM, written(tmp_path / "bad.json", content))


def test_parameters_load_without_mujoco_or_numba():
    check = "import sys, mujoco_sim_node.params; sys.exit(bool({'mujoco', 'numba'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", check], check=True)
