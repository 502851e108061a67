"""The temporary .npz in which the launcher hands a log's targets to the policy node."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from policy_node.motions._log import LogMotion
from servotwin_core.errors import InputError
from servotwin_core.log import Series
from servotwin_core.robot import Robot

_FORMAT_VERSION = 1


def save_targets(path: Path, joints: Sequence[str], targets: Series) -> None:
    """`targets` is in radians and seconds, with a column for each of `joints`."""
    # Given a name, NumPy would add `.npz` to it.
    with path.open("wb") as file:
        np.savez(
            file,
            format_version=_FORMAT_VERSION,
            joints=np.array(joints, dtype=str),
            time=targets.time,
            values=targets.values,
        )


def load_targets(path: Path, robot: Robot) -> LogMotion:
    """Read what `save_targets` wrote."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
            if (version := stored["format_version"].tolist()) != _FORMAT_VERSION:
                raise InputError(f"{path}: format_version is {version}; expected {_FORMAT_VERSION}")
            joints, targets = stored["joints"].tolist(), Series(stored["time"], stored["values"])
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (zipfile.BadZipFile, KeyError, ValueError, EOFError) as error:
        raise InputError(f"{path}: not a file of targets: {error}") from error
    return LogMotion(robot, joints, targets)
