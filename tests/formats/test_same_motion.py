"""One motion, written in every format, gives the figures that were put into it."""

import json
import math

import numpy as np
import pytest

import servotwin
from servotwin import Log, Series
from writers_learning import write_lerobot, write_pace
from writers_walking import (
    write_infer_policy,
    write_microban_head,
    write_microban_walk,
    write_robotctl,
    write_rows,
)

TIME = np.arange(500) / 50
HZ, AMPLITUDE = 0.8, 0.4
RATE = math.tau * HZ
CENTRES = np.array([0.25, -0.5])
SERVO_LAG_S = 0.03
DELAYS_S = np.array([0.013, 0.047])
"""Of real against sim. Neither is a whole number of samples."""
NAMES = ("left_hip_yaw", "left_hip_roll")
"""Microduck's first, since its logs keep no names."""


def wave(lag_s):
    return CENTRES + AMPLITUDE * np.sin(RATE * (TIME[:, None] - lag_s) + [0, 1])


TARGETS, SIM, REAL = wave(0), wave(SERVO_LAG_S), wave(SERVO_LAG_S + DELAYS_S)


def bag(folder, positions):
    time = 1.8e9 + TIME
    log = Log(source="", joints=NAMES, targets=Series(time, TARGETS), positions=Series(time, positions))
    servotwin.save(log, folder / "bag")
    return folder / "bag", None


def plain_csv(folder, positions, names=NAMES):
    header = ["time", *(f"{name}.{field}" for field in ("target", "position") for name in names)]
    table = np.c_[TIME, TARGETS[:, : len(names)], positions[:, : len(names)]]
    return write_rows(folder / "log.csv", [header, *table.tolist()]), None


def plotjuggler(folder, positions):
    topics = ("joint_commands", "joint_states")
    rows = [["__time", *(f"/{topic}/{name}/position" for topic in topics for name in NAMES)]]
    for time, target, position in zip(1.8e9 + TIME, TARGETS, positions, strict=True):
        rows += [[f"{time:.6f}", *target, "", ""], [f"{time:.6f}", "", "", *position]]
    return write_rows(folder / "export.csv", rows), None


def sage(folder, positions, per_second=1e6):
    (folder / "joint_list.txt").write_text("\n".join(NAMES))
    for kind, values in (("control", TARGETS), ("state_motor", positions)):
        rows = zip(TIME * per_second, values.tolist(), strict=True)
        header = ["type", "timestamp", "positions"]
        write_rows(folder / f"{kind}.csv", [header, *([kind.upper(), *row] for row in rows)])
    return folder, None


def bam(folder, positions):
    entries = [
        {"timestamp": time, "goal_position": target, "position": position, "torque_enable": True}
        for time, target, position in np.c_[TIME, TARGETS[:, 0], positions[:, 0]].tolist()
    ]
    bench = {"motor": "xl330", "mass": 0.1, "length": 0.1, "kp": 200, "vin": 7.4}
    (folder / "log.json").write_text(json.dumps(bench | {"entries": entries}))
    return folder / "log.json", None


def lerobot(**settings):
    return lambda folder, positions: (
        folder,
        write_lerobot(folder, TIME, NAMES, TARGETS, positions, **settings),
    )


def pace(folder, positions):
    return folder / "chirp_data.pt", write_pace(folder / "chirp_data.pt", TIME, NAMES, TARGETS, positions)


def robotctl(folder, positions):
    return write_robotctl(folder / "log.jsonl", 321.5 + TIME, TARGETS, positions), None


def infer_policy(folder, positions):
    return write_infer_policy(folder / "log.csv", 0.02 + TIME, TARGETS, positions), None


def microban_walk(folder, positions):
    return write_microban_walk(folder / "walk_log.json", TIME, TARGETS, positions, NAMES), None


def microban_head(folder, positions):
    return write_microban_head(folder / "rotate_head_log.json", TIME, TARGETS[:, 0], positions[:, 0]), None


WRITERS = [
    ("rosbag2", bag, NAMES),
    ("CSV", plain_csv, NAMES),
    pytest.param("CSV", plotjuggler, NAMES, id="PlotJuggler"),
    ("SAGE", sage, NAMES),
    pytest.param("SAGE", lambda *given: sage(*given, per_second=1), NAMES, id="simulated SAGE"),
    ("BAM", bam, ("pendulum",)),
    pytest.param("LeRobot", lerobot(version="v2.1", unit="percent"), NAMES, id="LeRobot v2 in shares"),
    pytest.param("LeRobot", lerobot(version="v3.0", unit="deg"), NAMES, id="LeRobot v3 in degrees"),
    pytest.param("LeRobot", lerobot(version="v3.0", unit="rad"), NAMES, id="LeRobot v3 in radians"),
    ("PACE", pace, NAMES),
    ("robotctl monitor", robotctl, NAMES),
    ("infer_policy CSV", infer_policy, NAMES),
    ("Microban", microban_walk, NAMES),
    ("Microban", microban_head, ("head",)),
]


def figures(comparison, names):
    """A row for each joint."""
    joints = [comparison.joints[name] for name in names]
    return np.array([[each.delay_ms, each.mae_rad, each.phase_deg, each.gain] for each in joints])


@pytest.fixture(scope="module")
def in_memory():
    """The figures of the motion itself, which no reader has touched."""
    sim, real = (
        Log(source="", joints=NAMES, targets=Series(TIME, TARGETS), positions=Series(TIME, positions))
        for positions in (SIM, REAL)
    )
    return figures(servotwin.compare(sim, real), NAMES)


def test_the_motion_gives_the_injected_delay_and_its_closed_forms(in_memory):
    delay_ms, mae, phase, gain = in_memory.T
    assert delay_ms == pytest.approx(1000 * DELAYS_S, abs=0.01)
    assert mae == pytest.approx(4 / math.pi * AMPLITUDE * np.sin(RATE * DELAYS_S / 2), rel=1e-3)
    assert phase == pytest.approx(360 * HZ * DELAYS_S, abs=0.01)
    assert gain == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(("format_name", "write", "names"), WRITERS)
def test_every_format_gives_the_same_figures(tmp_path, in_memory, format_name, write, names):
    """Against a sim in plain CSV, so that a reader's fault is not on both sides, where it would cancel."""
    (tmp_path / "real").mkdir()
    path, reading = write(tmp_path / "real", REAL)
    real = servotwin.load(path, reading=reading)
    comparison = servotwin.compare(plain_csv(tmp_path, SIM, names)[0], real)
    found, expected = figures(comparison, names), in_memory[: len(names)]
    assert (real.format, comparison.aligned_on) == (format_name, "targets")
    assert found[:, 0] == pytest.approx(1000 * DELAYS_S[: len(names)], abs=0.01)
    assert found == pytest.approx(expected, rel=1e-4)
    assert real.targets.time - real.positions.time[0] == pytest.approx(TIME, abs=2e-6)
    assert real.targets.values[:, : len(names)] == pytest.approx(TARGETS[:, : len(names)], abs=1e-6)
