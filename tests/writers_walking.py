"""Logs as Microduck's and Microban's own programs lay them out, from plain arrays.

`time` is (samples,) in seconds. `targets` and `positions` are (samples, joints) in radians, and fill the
first joints of the format's list; the others stay at home. Each writer returns its path.
"""

import csv
import json

import numpy as np

_LEG = ("hip_yaw", "hip_roll", "hip_pitch", "knee", "ankle")
_HEAD = ("neck_pitch", "head_pitch", "head_yaw", "head_roll")
INFER_POLICY_JOINTS = (*(f"left_{name}" for name in _LEG), *_HEAD, *(f"right_{name}" for name in _LEG))
ROBOTCTL_JOINTS = (*INFER_POLICY_JOINTS[:9], "mouth", *INFER_POLICY_JOINTS[9:])
_LEFT_HOME = np.array([0, -0.0873, -0.4579, -0.0049, 0.4530])
DUCK_HOME = np.concatenate([_LEFT_HOME, [0.3491, 0.3491, 0, 0], -_LEFT_HOME])


def _filled(values, rest):
    values = np.asarray(values, dtype=float).reshape(len(values), -1)
    return np.hstack([values, np.tile(rest[values.shape[1] :], (len(values), 1))])


def robotctl_messages(time, targets, positions, /, **fields):
    """A notification for each sample. `fields` replace those of every state."""
    home = np.insert(DUCK_HOME, 9, 0)
    states = (
        {
            "t": t,
            "move": {"requested": [0.3, 0.0, 0.0], "applied": [0.2, 0.0, -0.1]},
            "head": [0.0] * 4,
            "policy": "walk",
            "safety": {"fallen": False, "limp": False, "gravity": [0.0, 0.0, -1.0], "gain": 200},
            "loop": {"hz": 50.0, "missed": 0},
            "joints": position.tolist(),
            "targets": target.tolist(),
        }
        for t, target, position in zip(
            np.asarray(time).tolist(), _filled(targets, home), _filled(positions, home), strict=True
        )
    )
    return [{"jsonrpc": "2.0", "method": "robot.state", "params": state | fields} for state in states]


def json_lines(messages):
    return "".join(json.dumps(each, separators=(",", ":")) + "\n" for each in messages)


def write_robotctl(path, time, targets, positions, /, **fields):
    path.write_text(json_lines(robotctl_messages(time, targets, positions, **fields)))
    return path


def infer_policy_rows(time, targets, positions, *, scale=1.0, home=DUCK_HOME, commands=13):
    """The header and rows. The script's numbers are float32, so angles come back within 1e-6 rad."""
    actions, angles = (_filled(targets, home) - home) / scale, _filled(positions, home) - home
    velocities = np.gradient(angles, time, axis=0) if len(time) > 1 else 0 * angles
    imu = np.tile([0.1, 0.2, 0.3, 0, 0, -1], (len(time), 1))
    command = np.tile([0.2, 0, -0.1] + [0] * (commands - 3), (len(time), 1))
    obs = np.hstack([imu, angles, velocities, actions, command])
    header = ["step", "time", *(f"obs_{i}" for i in range(obs.shape[1]))]
    header += [f"action_{i}" for i in range(actions.shape[1])]
    numbers = np.hstack([obs, actions]).astype(np.float32)
    return [header, *([step, float(time[step - 1]), *row] for step, row in enumerate(numbers, 1))]


def write_rows(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def write_infer_policy(path, time, targets, positions, **settings):
    return write_rows(path, infer_policy_rows(time, targets, positions, **settings))


def write_microban_head(path, time, targets, positions, target_velocities=None):
    """One joint, `head`. The file keeps no times: it is read from 0 at 50 Hz, or at `--rate-hz`."""
    targets, positions = np.reshape(targets, len(time)), np.reshape(positions, len(time))
    lists = {
        "obs_head_angle": positions,
        "obs_head_velocity": np.gradient(positions, time),
        "target_head_angle": targets,
        "target_head_velocity": 0 * targets if target_velocities is None else target_velocities,
    }
    path.write_text(json.dumps({key: values.tolist() for key, values in lists.items()}, indent=2))
    return path


def write_microban_walk(path, time, targets, positions, joints=ROBOTCTL_JOINTS):
    """With no times either. `targets` of None gives the maker's own file, which has none."""
    positions = np.reshape(positions, (len(time), -1))
    groups = {"position": positions, "voltage": np.full(positions.shape, 78.0)}
    if targets is not None:
        groups["target"] = np.reshape(targets, positions.shape)
    names = joints[: positions.shape[1]]
    content = {key: dict(zip(names, values.T.tolist(), strict=True)) for key, values in groups.items()}
    path.write_text(json.dumps(content, indent=4))
    return path
