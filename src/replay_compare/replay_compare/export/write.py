"""Writes every format, and measures what each one loses."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import mujoco

from mujoco_sim_node.params import Params, load_params
from mujoco_sim_node.scene.mjcf import read_spec
from replay_compare.export import bam, mjcf
from replay_compare.export.for_mjlab import mjlab_steps, write_package
from replay_compare.export.mechanics import Mechanics
from replay_compare.export.plain_mujoco import PlainMuJoCo, nearest, plain_for, synthetic
from replay_compare.export.ranges import Estimates, ranges, write_ranges
from replay_compare.export.result import Export, Format, Loss, Runs, Yardstick
from replay_compare.export.servos import Servos
from servotwin_core.errors import InputError
from servotwin_core.log import Log
from servotwin_core.robot import Robot
from servotwin_core.schema import read_json
from servotwin_core.sections.simulation import Base
from servotwin_identify.fit import load_fit
from servotwin_identify.ground.support import find_footing
from servotwin_logs.destination import staged
from servotwin_logs.formats import for_robot

_RANGES_FILE = "ranges.csv"
_CHIRP_S = 20.0


class _Written(NamedTuple):
    """One format: its files, what they lack, and how it moves."""

    name: str
    files: Sequence[Path]
    losses: Sequence[Loss]
    runs: Runs


def export(
    params: Params,
    robot: Robot,
    folder: Path,
    logs: Sequence[Log] = (),
    estimates: Estimates | None = None,
    base: Base | None = None,
) -> Export:
    """Write `params` into `folder`, which must be new or empty, and is left so on failure.

    The MJCF's friction is matched to `params` on the targets of `logs`; their readings only score the result.
    Logs of a robot on its feet are left out, and `base` settles whether it was. `estimates` are a `Fit`'s.
    """
    logs = [for_robot(log, robot) for log in logs]
    servos, estimates = Servos.of(robot, params), estimates or {}
    if folder.is_file() or any(folder.glob("*")):
        raise InputError(
            f"{folder}: already exists, and export overwrites nothing; give a new or empty folder"
        )
    spec = read_spec(robot)
    mechanics = Mechanics(
        spec, servos
    )  # Names what is wrong with the MJCF, which BAM logs alone would not load.
    logs, warnings = _hanging(logs, robot, params, base) if mechanics.floats else (logs, [])
    yardstick = Yardstick(servos, logs or [synthetic("chirp", robot, _CHIRP_S)])
    extras = nearest(servos, logs)
    rows = ranges(servos, extras, estimates)
    with staged(folder) as draft:
        draft.mkdir()
        rivals = _write_mjcfs(spec, servos, mechanics, extras, draft)
        package = write_package(servos, mechanics, estimates, draft / mjcf.Variant().file, rivals)
        lost = mjlab_steps()
        written = [
            _Written("mjlab", package, yardstick.losses(lost), yardstick.run(servos.after(lost))),
            *_bam_formats(servos, yardstick, estimates, draft),
            *(_mjcf_format(servos, extras, yardstick, each, draft) for each in mjcf.variants(servos)),
        ]
        write_ranges(rows, draft / _RANGES_FILE)
    if rivals:
        warnings.append(
            f"{robot.model}: the export leaves out the actuator {', '.join(rivals)}, which would fight "
            "a servo. Send the servo's angle to its joint's own actuator"
        )
    formats = {
        name: Format(
            tuple(e.relative_to(draft).as_posix() for e in files), tuple(losses), yardstick.errors(runs)
        )
        for name, files, losses, runs in written
    }
    return Export(
        folder=folder,
        measured_on=tuple(log.source for log in yardstick.logs),
        formats=formats,
        ranges_file=_RANGES_FILE,
        ranges=tuple(rows),
        warnings=tuple(dict.fromkeys([*warnings, *yardstick.warnings])),
        logs=tuple(logs),
        motion=yardstick.motion({each.name: each.runs for each in written}),
    )


def _hanging(
    logs: Sequence[Log], robot: Robot, params: Params, base: Base | None
) -> tuple[list[Log], list[str]]:
    """The logs in which the robot did not stand, and a warning for each of the others."""
    kept, warnings = [], []
    for log in logs:
        footing = find_footing(log, robot, params, base)
        if footing.stance:
            warnings.append(
                f"{log.source}: is left out, since the robot is on its feet and an export is measured with "
                "the base fixed. If it hung, give --base fixed"
            )
        else:
            kept.append(log.warned(*footing.warnings))
    return kept, warnings


def _bam_formats(
    servos: Servos, yardstick: Yardstick, estimates: Estimates, folder: Path
) -> Iterator[_Written]:
    steps = bam.steps(servos.robot.supply.voltage)
    held = servos.after(steps)
    pool = bam.pooled(held, [name for name, own in estimates.items() if any(e.fitted for e in own.values())])
    for name, written, lost, files in (
        ("bam", held, steps, bam.write_each(held, folder / "bam" / "joints")),
        ("bam_pooled", pool, [*steps, bam.NO_BIAS], bam.write_pooled(pool, folder / "bam")),
    ):
        yield _Written(name, files, yardstick.losses(lost), yardstick.run(written))


def _write_mjcfs(
    spec: mujoco.MjSpec, servos: Servos, mechanics: Mechanics, extras: Mapping[str, mjcf.Extra], folder: Path
) -> list[str]:
    """Each variant. Returns the names of the actuators that they leave out."""
    mjcf.copy_assets(spec, folder)
    for variant in mjcf.variants(servos):
        own = spec.copy()
        rivals = mjcf.set_variant(own, servos.robot, mechanics, mjcf.natives(servos, extras), variant)
        mjcf.write_mjcf(own, servos.robot, folder / variant.file)
    return rivals


def _mjcf_format(
    servos: Servos,
    extras: Mapping[str, mjcf.Extra],
    yardstick: Yardstick,
    variant: mjcf.Variant,
    folder: Path,
) -> _Written:
    """Measured on the file as it was saved."""
    robot, path = servos.robot, folder / variant.file
    spec = mujoco.MjSpec.from_file(str(path))
    losses = yardstick.losses(mjcf.lost_steps(servos, variant, spec))
    if robot.supply.sag:
        losses.append(yardstick.loss("supply sag", robot.names, "left out", servos.without_sag()))
    saved = PlainMuJoCo(robot, spec)
    runs = [
        (plain_for(log, servos, extras, variant) if log.pendulum else saved).run(each)
        for log, each in zip(yardstick.logs, yardstick.stages, strict=True)
    ]
    if saved.loose and not variant.delay:
        yardstick.warnings.append(
            f"{path.name}: has backlash hinges at {', '.join(saved.loose)}. A servo corrects for their "
            "play, and MuJoCo's actuator cannot see it, which adds to the MJCF's error"
        )
    return _Written(variant.name, [path], losses, runs)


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
