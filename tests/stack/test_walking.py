"""The makers' own policies walk, judged from the bag and the maker's MJCF alone."""

from typing import NamedTuple

import mujoco
import numpy as np
import pytest
from rosbags.highlevel import AnyReader
from scipy.spatial.transform import Rotation

from running import servotwin
from support import SHARED, builtin

pytestmark = [pytest.mark.ros, pytest.mark.shared]

RAMP_S, WALK_S = 2, 10
LIFT_M = 0.003


class Walker(NamedTuple):
    model: str
    policy: str
    command: str
    speed: float
    """m/s, of the same policy on BAM's controller with no delay."""


WALKERS = {
    "microban": Walker("scene.xml", "walk.onnx", "0.3,0,0", 0.248),
    "open_duck_mini_v2": Walker("scene_flat_terrain.xml", "BEST_WALK_ONNX_2.onnx", "0.15,0,0", 0.125),
}


def recorded(bag):
    """Seconds since the first state, each state, and the IMU's orientation, until the policy's end."""
    by_stamp = {"/joint_states": {}, "/imu": {}}
    with AnyReader([bag]) as reader:
        for connection, _, raw in reader.messages([c for c in reader.connections if c.topic in by_stamp]):
            message = reader.deserialize(raw, connection.msgtype)
            stamp = message.header.stamp
            by_stamp[connection.topic][stamp.sec + stamp.nanosec * 1e-9] = message
    states, imu = by_stamp.values()
    start = min(states)
    rows = [
        (stamp - start, state, (q.x, q.y, q.z, q.w))
        for stamp, state in states.items()
        if stamp - start <= RAMP_S + WALK_S
        and stamp in imu
        and np.isfinite([*state.position, (q := imu[stamp].orientation).w]).all()
    ]
    times, complete, orientations = zip(*rows, strict=True)
    return np.array(times), complete, Rotation.from_quat(orientations)


def feet(model_file, states):
    """Where the left and right foot are, in the trunk's axes."""
    model = mujoco.MjModel.from_xml_path(str(model_file))
    data, places = mujoco.MjData(model), []
    for state in states:
        for name, angle in zip(state.name, state.position, strict=True):
            data.joint(name).qpos = angle
        mujoco.mj_kinematics(model, data)
        places.append([data.site(foot).xpos - data.qpos[:3] for foot in ("left_foot", "right_foot")])
    return np.swapaxes(places, 0, 1)


def gait(name, bag):
    """Times, the trunk's tilt in degrees, the times of the steps, and the speed over the lower foot."""
    times, states, sensor = recorded(bag)
    trunk = sensor * Rotation.from_quat(builtin(name).imu.mounting, scalar_first=True).inv()
    tilt = np.degrees(np.arccos(trunk.apply([0, 0, 1])[:, 2].clip(-1, 1)))
    left, right = map(trunk.apply, feet(SHARED / "robots" / name / WALKERS[name].model, states))
    lift = left[:, 2] - right[:, 2]
    clear = np.abs(lift) > LIFT_M
    steps = times[clear][1:][np.diff(np.sign(lift[clear])) != 0]
    moves = -np.where(lift[1:, None] > 0, np.diff(right, axis=0), np.diff(left, axis=0))
    forward = np.sum(moves * trunk.apply([1, 0, 0])[1:] * [1, 1, 0], axis=1)
    return times, tilt, steps, forward[times[1:] > RAMP_S].sum() / WALK_S


@pytest.mark.parametrize("name", WALKERS)
@pytest.mark.parametrize(
    "backend",
    [("--fast",), pytest.param(("--backend", "real", "--port", "emulated"), marks=pytest.mark.alone)],
    ids=["sim", "emulated"],
)
def test_the_makers_policy_walks_for_ten_seconds(tmp_path, name, backend):
    walker, folder = WALKERS[name], SHARED / "robots" / name
    servotwin(
        *("run", "--robot", name, "--model", folder / walker.model, "--policy", folder / walker.policy),
        *("--command", walker.command, "--duration", WALK_S, "--bag", tmp_path / "bag", *backend),
    )
    times, tilt, steps, speed = gait(name, tmp_path / "bag")
    gaps = f"the longest gap between states was {np.diff(times).max() * 1e3:.0f} ms"
    assert times[-1] >= RAMP_S + WALK_S - 0.1, gaps
    assert tilt[times < RAMP_S / 2].max() < 0.5
    assert tilt.max() < 25, f"it fell at {times[np.argmax(tilt >= 25)]:.1f} s; {gaps}"
    assert np.histogram(steps, bins=5, range=(RAMP_S, RAMP_S + WALK_S))[0].min() >= 4, gaps
    assert speed == pytest.approx(walker.speed, rel=0.35), gaps
