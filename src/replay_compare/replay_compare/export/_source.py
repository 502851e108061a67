"""Reads what is to be exported: a fit, or any other servo parameter file."""

from pathlib import Path

from mujoco_sim_node.params import Params, load_params
from replay_compare.export._ranges import Estimates
from replay_compare.fit import load_fit
from servotwin_core.robot import Robot
from servotwin_core.schema import read_json


def read_source(path: Path, robot: Robot) -> tuple[Params, Estimates]:
    """The parameters as `--params` would apply them, and a fit's estimates of them."""
    params = load_params(robot, path)
    if "estimates" not in read_json(path).get("provenance", {}):
        return params, {}
    estimates = {}
    for name, found in load_fit(path).estimates.items():
        if joint := robot.find(name):
            values = dict(params[joint])
            # A value that was edited since has left its interval behind.
            estimates[joint] = {key: each for key, each in found.items() if values.get(key) == each.value}
    return params, estimates
