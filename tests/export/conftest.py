import csv
import json

import pytest

from mujoco_sim_node.params import load_params
from replay_compare.export import export
from servotwin_core.robot import load_robot
from support import builtin

IDEAL = {"dead_band": 0, "encoder_step": 0, "velocity_step": 0, "max_speed": float("inf")}


@pytest.fixture
def run(tmp_path):
    """Exports a robot's ideal servos with some changes, into tmp_path / "out"."""

    def run(robot, changes=None, **options):
        robot = builtin(robot) if isinstance(robot, str) else robot
        return export(load_params(robot, None, IDEAL | (changes or {})), robot, tmp_path / "out", **options)

    return run


@pytest.fixture
def table(tmp_path):
    def read():
        with (tmp_path / "out/ranges.csv").open(encoding="utf-8", newline="") as file:
            return {(row["joint"], row["parameter"]): row for row in csv.DictReader(file)}

    return read


@pytest.fixture
def robot_of(tmp_path):
    """A robot of STS3215s with P 16 and D 32 at 10 V, around an MJCF's text."""

    def make(xml, joints=("a",), **more):
        (tmp_path / "model.xml").write_text(xml, encoding="utf-8")
        content = {
            "name": "mine",
            "model": "model.xml",
            "supply": {"voltage": 10},
            "defaults": {"servo": "sts3215", "gains": {"p": 16, "d": 32}, "limits": [-1, 1]},
            "joints": {name: {"id": index} for index, name in enumerate(joints)},
            **more,
        }
        (tmp_path / "robot.yaml").write_text(json.dumps(content), encoding="utf-8")
        return load_robot(tmp_path / "robot.yaml")

    return make
