"""The launch file under the real `ros2 launch`, from a colcon build."""

import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

from controlling import needs_manager
from replay_compare import formats
from running import background, environment, wait_until
from support import ROOT


@pytest.fixture(scope="module")
def sourced(tmp_path_factory):
    """The start of a command line that runs the rest in a freshly built workspace."""
    workspace = tmp_path_factory.mktemp("workspace")
    checkout = workspace / "src" / "servotwin"
    for part in ("src", "config", "launch"):
        shutil.copytree(
            ROOT / part, checkout / part, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    shutil.copy(ROOT / "pyproject.toml", checkout)
    built = subprocess.run(
        [sys.executable, "-m", "colcon", "build"], cwd=workspace, capture_output=True, text=True
    )
    assert built.returncode == 0, built.stdout + built.stderr
    shutil.rmtree(workspace / "src")
    return ["bash", "-c", 'cd "$0" && . install/setup.bash && exec "$@"', workspace]


def launch(sourced, *arguments):
    return [
        *sourced,
        "ros2",
        "launch",
        "servotwin",
        "servotwin.launch.py",
        "robot:=pendulum_xl330",
        *arguments,
    ]


@pytest.mark.full_ros
@pytest.mark.parametrize("backend", ["sim", "real", "both"])
def test_ros2_launch_runs_each_backend_to_the_end_of_its_duration(sourced, backend, tmp_path):
    port = [] if backend == "sim" else ["port:=emulated"]
    arguments = [f"backend:={backend}", "motion:=chirp", "duration:=3", f"bag:={tmp_path / 'bag'}", *port]
    with background(launch(sourced, *arguments), tmp_path) as run:
        assert run.finish() == 0, run.output
        assert run.processes() == {}
        assert "ERROR" not in run.output
        assert ("delay" in run.output) == (backend == "both")
    log = formats.load(tmp_path / "bag")
    assert log.origin == ("sim" if backend == "sim" else "emulated")
    assert np.nanstd(log.positions.values) > 0.05


@pytest.mark.full_ros
@needs_manager
@pytest.mark.parametrize("backend", ["sim", "both"])
def test_ros2_launch_runs_through_ros2_control(sourced, backend, tmp_path):
    port = [] if backend == "sim" else ["port:=emulated"]
    arguments = [f"backend:={backend}", "motion:=chirp", "duration:=3", f"bag:={tmp_path / 'bag'}", *port]
    with background(launch(sourced, "control:=ros2_control", *arguments), tmp_path) as run:
        assert run.finish() == 0, run.output
        assert run.processes() == {}
        assert "controller_manager" in run.output
        assert ("delay" in run.output) == (backend == "both")
    assert np.nanstd(formats.load(tmp_path / "bag").positions.values) > 0.05


@pytest.mark.full_ros
@pytest.mark.parametrize("cause", ["ctrl-c", "a node dies"])
def test_ros2_launch_stops_everything(sourced, cause, tmp_path):
    arguments = ["backend:=both", "port:=emulated", "motion:=sine", f"bag:={tmp_path / 'bag'}"]
    with background(launch(sourced, *arguments), tmp_path) as run:
        run.wait_until_recording(tmp_path / "bag")
        if cause == "ctrl-c":
            os.killpg(run.process.pid, signal.SIGINT)
        else:
            os.kill(run.pid_of("policy_node"), signal.SIGKILL)
        assert (run.finish() == 0) == (cause == "ctrl-c"), run.output
        assert run.processes() == {}
        assert "Traceback" not in run.output
    assert len(formats.load_pair(tmp_path / "bag")[0].positions) > 10


@pytest.mark.full_ros
def test_killing_ros2_launch_leaves_nothing_running(sourced, tmp_path):
    with background(launch(sourced, "motion:=sine", f"bag:={tmp_path / 'bag'}"), tmp_path) as run:
        run.wait_until_recording(tmp_path / "bag")
        run.process.kill()
        wait_until(lambda: not run.processes())
    assert len(formats.load(tmp_path / "bag").positions) > 10


@pytest.mark.full_ros
def test_ros2_launch_names_a_bad_argument(sourced):
    done = subprocess.run(
        launch(sourced, "backend:=robot"), capture_output=True, text=True, env=environment()
    )
    assert done.returncode != 0
    assert "'sim', 'real' or 'both'" in done.stdout + done.stderr


INCLUDING = """<launch><group>
  <push_ros_namespace namespace="left"/>
  <include file="$(find-pkg-share servotwin)/launch/servotwin.launch.py">
    <arg name="namespace" value="arm"/>
  </include>
</group></launch>"""


@pytest.mark.full_ros
def test_a_namespace_pushed_by_an_including_file_is_kept(sourced, tmp_path):
    (tmp_path / "mine.launch.xml").write_text(INCLUDING)
    arguments = ["robot:=pendulum_xl330", "motion:=sine", "duration:=1", f"bag:={tmp_path / 'bag'}"]
    with background([*sourced, "ros2", "launch", tmp_path / "mine.launch.xml", *arguments], tmp_path) as run:
        assert run.finish() == 0, run.output
    assert "/left/arm/joint_states" in (tmp_path / "bag" / "metadata.yaml").read_text()
