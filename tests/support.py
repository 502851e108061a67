"""Paths and helpers that tests of several packages use."""

from pathlib import Path

from servotwin_core.robot import load_robot

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"


def robot_file(name):
    return ROOT / "config" / "robots" / f"{name}.yaml"


def builtin(name, **changes):
    return load_robot(robot_file(name), **changes)
