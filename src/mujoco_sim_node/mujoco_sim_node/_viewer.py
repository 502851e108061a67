"""MuJoCo's viewer, beside a plant that something else steps."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mujoco_sim_node._ghost import Ghost
from mujoco_sim_node.plant import Plant
from servotwin_core.errors import InputError
from servotwin_core.units import Floats


@contextmanager
def viewing(
    plant: Plant, wanted: bool, on_close: Callable[[], None], measured: Callable[[], Floats] | None = None
) -> Iterator[Callable[[], None]]:
    """Gives the function that redraws the window. It does nothing unless the viewer is `wanted`.

    The pose that `measured` gives is drawn as a ghost.
    """
    if not wanted:
        yield lambda: None
        return
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise InputError("the viewer needs a screen, and neither DISPLAY nor WAYLAND_DISPLAY is set")
    import mujoco.viewer

    with mujoco.viewer.launch_passive(plant.model, plant.data) as window:
        ghost = Ghost(plant)

        def redraw() -> None:
            if not window.is_running():
                on_close()
                return
            if measured:
                with window.lock():
                    ghost.draw(measured(), window.opt, window.user_scn)
            window.sync()

        yield redraw
