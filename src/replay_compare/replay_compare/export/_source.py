"""Reads what is to be exported: a fit, or any other servo parameter file."""

import math
from pathlib import Path

from mujoco_sim_node.params import Params, load_params
from replay_compare.export._ranges import Intervals
from replay_compare.fit import Estimate, load_fit
from servotwin_core.robot import Robot
from servotwin_core.schema import read_json


def read_source(path: Path, robot: Robot) -> tuple[Params, dict[str, Intervals]]:
    """The parameters as `--params` would apply them, and by joint any intervals that a fit measured."""
    params = load_params(robot, path)
    if "estimates" not in read_json(path).get("provenance", {}):
        return params, {}
    intervals: dict[str, Intervals] = {}
    for name, estimates in load_fit(path).estimates.items():
        if joint := robot.find(name):
            values = dict(params[joint])
            # A value that was edited since has left its interval behind.
            intervals[joint] = {
                key: _interval(each) for key, each in estimates.items() if values.get(key) == each.value
            }
    return params, intervals


def _interval(estimate: Estimate) -> tuple[float, float] | None:
    bounded = math.isfinite(estimate.low) and math.isfinite(estimate.high)
    return (estimate.low, estimate.high) if estimate.identifiable and bounded else None
