"""The measured robot, drawn translucent on the twin's base."""

import mujoco
import numpy as np

from mujoco_sim_node.plant import Plant
from servotwin_core.units import Floats

_RGBA = (0.1, 0.8, 1.0, 0.35)


class Ghost:
    """Has its own `MjData`, so it touches nothing and changes no figure."""

    def __init__(self, plant: Plant) -> None:
        self._plant = plant
        model, robot = plant.model, plant.robot
        self._data = mujoco.MjData(model)
        self._addresses = model.jnt_qposadr[[model.joint(name).id for name in robot.names]]
        self._bias = np.array([plant.params[name].encoder_bias for name in robot.names])

    def draw(self, measured: Floats, option: mujoco.MjvOption, scene: mujoco.MjvScene) -> None:
        """Fill `scene` with the moving parts. A joint that is NaN, and a free base, are as the twin's."""
        model, data, known = self._plant.model, self._data, np.isfinite(measured)
        data.qpos[:] = self._plant.data.qpos
        data.qpos[self._addresses[known]] = (measured - self._bias)[known]
        mujoco.mj_kinematics(model, data)
        scene.ngeom = 0
        mujoco.mjv_addGeoms(model, data, option, mujoco.MjvPerturb(), mujoco.mjtCatBit.mjCAT_DYNAMIC, scene)
        for geom in scene.geoms[: scene.ngeom]:
            geom.rgba[:] = _RGBA
            geom.matid, geom.transparent = -1, 1
            geom.category = mujoco.mjtCatBit.mjCAT_DECOR  # Casts no shadow.
