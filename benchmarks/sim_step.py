"""What a simulator step of Microban costs beside a bare `mj_step`.

    python benchmarks/sim_step.py [path/to/microban/scene.xml]

Every joint follows a sine at 50 Hz, with M6 friction, supply sag and a delay. Each period is timed
through `command`, `advance_to` and `sense`. The floor is one call of `mj_step(nstep)` on a copy of the
same state, so both solve the same contacts and friction. Exit status 1 if a ratio is above the target.
"""

import argparse
import copy
import sys
import time
from pathlib import Path

import mujoco
import numpy as np

from mujoco_sim_node.params import load_params
from mujoco_sim_node.plant import Plant
from servotwin_core.robot import Base, Robot

SCENE = Path(__file__).parents[2] / "shared/data/robots/microban/scene.xml"
TARGET = 1.5
PERIODS = 250
REPEATS = 7


def microban(scene: Path, base: Base, timestep: float) -> Plant:
    names = [actuator.target for actuator in mujoco.MjSpec.from_file(str(scene)).actuators]
    robot = Robot.model_validate(
        {
            "name": "microban",
            "model": scene,
            "supply": {"voltage": 7.5, "sag": 0.1, "floor": 6},
            "simulation": {"base": base, "timestep": timestep},
            "defaults": {"servo": "xl330", "gains": {"p": 400}, "limits": (-3, 3)},
            "joints": {name: {"id": index} for index, name in enumerate(names)},
        }
    )
    return Plant(robot, load_params(robot, overrides={"delay": 0.0213}))


def step_times(plant: Plant) -> tuple[float, float]:
    """Seconds a step, ours and bare. Each period counts with its quickest repeat, to shed other load."""
    period = plant.robot.period
    steps = round(period / plant.model.opt.timestep)
    bare = copy.copy(plant.data)
    phases = np.arange(len(plant.robot.joints))
    spent = np.empty((REPEATS, PERIODS, 2))
    for repeat in range(REPEATS):
        plant.reset()
        for tick in range(PERIODS):
            targets = 0.05 * np.sin(2 * np.pi * tick * period + phases)
            mujoco.mj_copyData(bare, plant.model, plant.data)
            start = time.perf_counter()
            mujoco.mj_step(plant.model, bare, steps)
            middle = time.perf_counter()
            plant.command(targets)
            plant.advance_to((tick + 1) * period)
            plant.sense()
            spent[repeat, tick] = time.perf_counter() - middle, middle - start
    ours, floor = spent.min(axis=0).mean(axis=0) / steps
    return ours, floor


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scene", type=Path, nargs="?", default=SCENE, help="scene.xml of Rhoban/microban")
    scene = parser.parse_args().scene
    print("base   step  servotwin  mj_step  ratio")
    ratios = []
    for base in ("fixed", "free"):
        for timestep in (0.002, 0.005):
            ours, floor = step_times(microban(scene, base, timestep))
            ratios.append(ours / floor)
            times = f"{ours * 1e6:7.1f} us {floor * 1e6:5.1f} us"
            print(f"{base:5} {timestep * 1e3:2.0f} ms {times} {ratios[-1]:6.2f}")
    return int(max(ratios) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
