"""What a simulator step of Microban costs beside a bare `mj_step`.

    python benchmarks/sim_step.py [path/to/microban/scene.xml]

Every joint follows a sine at 50 Hz, with M6 friction, supply sag and a delay. Each period is timed
through `command`, `advance_to` and `sense`. The floor is one call of `mj_step(nstep)` on a copy of the
same state, so both solve the same contacts and friction. Exit status 1 if a ratio is above the target.

The last rows are a `Batch` of standing robots beside `mujoco.batch` on the same models and threads, which
starts each period from the same states and torques.
"""

import argparse
import copy
import sys
import time
from pathlib import Path

import mujoco
import mujoco.batch
import numpy as np

from mujoco_sim_node.batch import Batch
from mujoco_sim_node.params import load_params
from mujoco_sim_node.plant import Plant
from servotwin_core.cores import cores
from servotwin_core.robot import Robot
from servotwin_core.sections.simulation import Base

SCENE = Path(__file__).parents[2] / "shared/data/robots/microban/scene.xml"
TARGET = 1.5
PERIODS = 250
REPEATS = 7
WORLDS = 32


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


def batch_times(plant: Plant, threads: int) -> tuple[float, float]:
    """As `step_times`, for each step of each world."""
    robot, periods = plant.robot, PERIODS // 10
    steps = round(robot.period / plant.model.opt.timestep)
    batch = Batch(robot, [plant.params] * WORLDS, threads=threads)
    bare = mujoco.batch.Batch(batch.worlds[0].model, WORLDS, threads)
    bare.set_models([world.model for world in batch.worlds])
    phases = np.add.outer(np.arange(WORLDS), np.arange(len(robot.joints)))
    spent = np.empty((REPEATS, periods, 2))
    for repeat in range(REPEATS):
        batch.reset()
        for tick in range(periods):
            targets = 0.05 * np.sin(2 * np.pi * tick * robot.period + phases)
            for world, state in zip(batch.worlds, bare.state, strict=True):
                mujoco.mj_getState(world.model, world.data, state, mujoco.mjtState.mjSTATE_INTEGRATION)
            start = time.perf_counter()
            bare.step(nstep=steps)
            middle = time.perf_counter()
            batch.command(targets)
            batch.advance_to((tick + 1) * robot.period)
            batch.sense()
            spent[repeat, tick] = time.perf_counter() - middle, middle - start
    ours, floor = spent.min(axis=0).mean(axis=0) / (steps * WORLDS)
    return ours, floor


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scene", type=Path, nargs="?", default=SCENE, help="scene.xml of Rhoban/microban")
    scene = parser.parse_args().scene
    rows = {
        f"{base} base, {timestep * 1e3:.0f} ms": step_times(microban(scene, base, timestep))
        for base in ("fixed", "free")
        for timestep in (0.002, 0.005)
    }
    for threads in sorted({1, cores()}):
        rows[f"{WORLDS} worlds, threads: {threads}"] = batch_times(microban(scene, "free", 0.005), threads)
    print(f"{'':22}  servotwin    MuJoCo  ratio")
    for name, (ours, floor) in rows.items():
        print(f"{name:22} {ours * 1e6:7.1f} us {floor * 1e6:6.1f} us {ours / floor:6.2f}")
    return int(any(ours > TARGET * floor for ours, floor in rows.values()))


if __name__ == "__main__":
    sys.exit(main())
