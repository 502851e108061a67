"""The manual's robot files, as they are written, with a model of the reader's own."""

import json
import shlex
import struct

import numpy as np
import pytest
from typer.testing import CliRunner

import manual
import servotwin
from servotwin.cli import _app
from servotwin_core.log import Log, Series

EXPORT = """<mujoco>
  <compiler angle="radian" meshdir="assets" autolimits="true"/>
  <default><default class="robot">
    <joint frictionloss="0.1" armature="0.005"/><position kp="50" dampratio="1"/>
  </default></default>
  <asset><mesh file="part.stl"/></asset>
  <worldbody><body name="trunk" pos="0 0 0.3" childclass="robot">
    <freejoint/><inertial pos="0 0 0" mass="0.2" fullinertia="1e-4 1e-4 1e-4 0 0 0"/>
    <site name="imu" quat="0.7071 0 0 0.7071"/>{links}
  </body></worldbody>
  <actuator>{actuators}</actuator>
  <equality/>
</mujoco>"""
LINK = """<body name="{name}_link" pos="0 0 -0.1"><joint name="{name}" axis="0 1 0" range="-2.5 2.5"/>
  <inertial pos="0 0 -0.02" mass="0.03" fullinertia="1e-5 1e-5 1e-5 0 0 0"/>
  <geom type="mesh" mesh="part"/>{below}</body>"""


def export(robot):
    """A chain of the robot's joints, laid out as onshape-to-robot does it."""
    corners = [(0, 0, 0), (0.02, 0, 0), (0, 0.02, 0), (0, 0, -0.06)]
    faces = [(0, 1, 2), (0, 3, 1), (0, 2, 3), (1, 3, 2)]
    facets = (struct.pack("<12x9f2x", *(x for corner in face for x in corners[corner])) for face in faces)
    (assets := robot.model.parent / "assets").mkdir()
    (assets / "part.stl").write_bytes(struct.pack("<80xI", len(faces)) + b"".join(facets))
    links = ""
    for name in reversed(robot.names):
        links = LINK.format(name=name, below=links)
    actuators = "".join(f'<position class="robot" joint="{name}" inheritrange="1"/>' for name in robot.names)
    robot.model.write_text(EXPORT.format(links=links, actuators=actuators))


@pytest.mark.parametrize(
    "text", manual.blocks("docs/robot-file.md", "yaml"), ids=lambda text: text.split("name: ")[1].split()[0]
)
def test_an_example_robot_file_follows_a_step_with_an_exported_model(text, tmp_path):
    (tmp_path / "robot.yaml").write_text(text)
    robot = servotwin.open_robot(tmp_path / "robot.yaml")
    export(robot)
    time = np.arange(50) * 0.02
    home = np.tile(robot.home, (len(time), 1))
    step = Log(
        source="step", joints=robot.names, targets=Series(time, home + 0.3), positions=Series(time, home)
    )

    moved = servotwin.replay(step, robot).sim.positions.values - home

    assert moved[0] == pytest.approx(0, abs=0.002)
    assert moved[-1] == pytest.approx(0.3, abs=0.03)


def test_a_log_of_a_robot_that_is_not_built_in_shows_its_delay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = "docs/log-formats.md"
    for language in ("xml", "yaml"):
        (tmp_path / f"head.{language}").write_text(*manual.blocks(page, language))
    time = np.arange(250) * 0.02
    targets = Series(time, 0.3 * np.sin(np.outer(time**2, [0.5, 0.7])))
    asked = Log(source="asked", joints=("pan", "tilt"), targets=targets, positions=targets)
    late = servotwin.replay(asked, "head.yaml", set={"delay": 0.04}).sim
    table = np.column_stack([1000 * time, *np.degrees([targets.values, late.positions.values])])
    np.savetxt("head.csv", table, "%.2f", ",", header="t,yaw_cmd,tilt_cmd,yaw_pos,tilt_pos", comments="")
    (command,) = (each for each in manual.blocks(page) if "head.yaml" in each)

    done = CliRunner().invoke(_app, [*shlex.split(command)[1:], "--json", "-"], catch_exceptions=False)

    delays = {name: each["delay_ms"] for name, each in json.loads(done.stdout)["joints"].items()}
    assert delays == pytest.approx({"pan": 40, "tilt": 40}, abs=3)
