"""Writes every format, and measures what each one loses."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import mujoco

from mujoco_sim_node.params import Params
from replay_compare.export import _bam
from replay_compare.export._measure import Yardstick
from replay_compare.export._mjcf import set_servos, write_mjcf
from replay_compare.export._motions import synthetic
from replay_compare.export._native import Extra, mechanical_steps, native, readout_steps
from replay_compare.export._nearest import nearest
from replay_compare.export._plain import PlainMuJoCo, bench_spec
from replay_compare.export._ranges import Intervals, ranges, write_ranges
from replay_compare.export._report import Export, Format
from replay_compare.export._servos import Servos
from replay_compare.formats._destination import staged
from replay_compare.replay import Stage
from servotwin_core.log import Log
from servotwin_core.robot import Gains, Robot
from servotwin_core.units import Floats

_MJCF_FILE = "model.xml"
_RANGES_FILE = "ranges.csv"
_CHIRP_S = 20.0


def export(
    params: Params,
    robot: Robot,
    folder: Path,
    logs: Sequence[Log] = (),
    intervals: Mapping[str, Intervals] | None = None,
) -> Export:
    """Write `params` into `folder`, which must be new or empty, and is left so on failure.

    `logs` only measure the result: the files are the same without them. `intervals` are by joint.
    """
    servos, intervals = Servos.of(robot, params), intervals or {}
    with staged(folder) as draft:
        draft.mkdir()
        yardstick = Yardstick(servos, logs or [synthetic("chirp", robot, _CHIRP_S)])
        extras = nearest(servos)
        formats = _bam_formats(
            servos, yardstick, [name for name, found in intervals.items() if any(found.values())], draft
        )
        formats["mjcf"] = _mjcf_format(servos, extras, yardstick, draft / _MJCF_FILE)
        rows = ranges(servos, extras, intervals)
        write_ranges(rows, draft / _RANGES_FILE)
    sources = tuple(log.source for log in yardstick.logs)
    return Export(
        folder, sources, formats, _RANGES_FILE, tuple(rows), tuple(dict.fromkeys(yardstick.warnings))
    )


def _bam_formats(servos: Servos, yardstick: Yardstick, fitted: list[str], folder: Path) -> dict[str, Format]:
    steps, held = _bam.steps(servos.robot.supply.voltage), servos
    for step in steps:
        held = held.changed(step.change)
    pool, losses = _bam.pooled(held, fitted), tuple(yardstick.losses(steps))
    return {
        name: Format(
            tuple(file.relative_to(folder).as_posix() for file in files),
            losses,
            yardstick.errors(yardstick.run(written)),
        )
        for name, written, files in (
            ("bam", held, _bam.write_each(held, folder / "bam" / "joints")),
            ("bam_pooled", pool, _bam.write_pooled(pool, folder / "bam")),
        )
    }


def _mjcf_format(servos: Servos, extras: Mapping[str, Extra], yardstick: Yardstick, path: Path) -> Format:
    robot = servos.robot
    natives = {
        name: native(servos.params[name], joint.gains, robot.supply.voltage, extras[name])
        for name, joint in robot.joints.items()
    }
    write_mjcf(robot, natives, path)
    saved = PlainMuJoCo(robot, mujoco.MjSpec.from_file(str(path)))

    def run(log: Log, staged: Stage) -> Floats:
        """A BAM log has its own load, gain and voltage, so it gets the same servo on its own bench."""
        if (bench := log.pendulum) is None:
            return saved.run(staged)
        (name,), spec = robot.names, bench_spec(bench, robot)
        gains = Gains.model_construct(p=bench.p_gain)  # type: ignore[arg-type]
        set_servos(spec, robot, {name: native(servos.params[name], gains, bench.voltage, extras[name])})
        return PlainMuJoCo(robot, spec).run(staged)

    losses = yardstick.losses([*mechanical_steps(), *readout_steps()])
    if robot.supply.sag:
        losses.append(yardstick.loss("supply sag", robot.names, "left out", servos.without_sag()))
    return Format(
        (path.name,), tuple(losses), yardstick.errors(list(map(run, yardstick.logs, yardstick.stages)))
    )
