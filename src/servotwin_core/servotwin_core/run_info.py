"""`run_info`: what a recording needs to say about how it was made."""

import hashlib
import platform
from importlib import metadata
from pathlib import Path
from typing import Any

from servotwin_core import __version__
from servotwin_core.log import Origin
from servotwin_core.robot import Robot

FORMAT_VERSION = 1
_LIBRARIES = ("mujoco", "numba", "numpy", "onnxruntime", "pyserial")


def describe_run(
    robot: Robot, origin: Origin, *, policy: Path | None = None, motion: str | None = None, seed: int = 0
) -> dict[str, Any]:
    """The part that is the same for every backend, as JSON values."""
    return {
        "format_version": FORMAT_VERSION,
        "backend": origin,
        "versions": _versions(),
        "robot_file": robot.source,
        "robot": robot.model_dump(mode="json"),
        "policy": {"file": str(policy), "sha256": sha256(policy)} if policy else None,
        "motion": motion,
        "seed": seed,
    }


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _versions() -> dict[str, str]:
    found = {name: each.version for name in _LIBRARIES for each in metadata.distributions(name=name)}
    return {"servotwin": __version__, "python": platform.python_version(), **found}
