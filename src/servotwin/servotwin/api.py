"""The Python API, which the commands of the same names also use. Only a simulation loads MuJoCo."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from replay_compare import comparison
from replay_compare.comparison import Comparison
from servotwin.builtin import is_built_in, params_file, policy_file, robot_file
from servotwin.recorded_robot import recorded_robot, require_one_robot
from servotwin_core.catalogue import SERVOS, ServoType
from servotwin_core.errors import InputError, unknown
from servotwin_core.files import expanded
from servotwin_core.log import Log
from servotwin_core.robot import Robot, Supply, load_robot
from servotwin_core.schema import read_yaml
from servotwin_core.sections.joint import Gains
from servotwin_core.sections.servo import ServoFile, load_servo
from servotwin_core.sections.simulation import Base
from servotwin_core.units import Twist
from servotwin_logs import formats
from servotwin_logs.cleaning.servo_ticks import unmounted
from servotwin_logs.cleaning.time_range import cut
from servotwin_logs.cleaning.unit_check import require_within_travel
from servotwin_logs.read_options import ReadOptions

if TYPE_CHECKING:
    from mujoco_sim_node.params import Params
    from servotwin_identify.diagnosis import Diagnosis
    from servotwin_identify.fit import Fit, Progress

File = str | PathLike[str]
_LogLike = Log | File
RobotLike = Robot | File
"""A built-in robot's name also does."""
_PENDULUMS_WITHOUT_FILE = {f"pendulum_{name}": name for name in SERVOS if not is_built_in(f"pendulum_{name}")}


def load(path: File, robot: RobotLike | None = None, *, reading: ReadOptions | None = None) -> Log:
    """Read a log of any format, in radians and seconds.

    With `robot`, joints get the robot's names, and ticks its signs and offsets.
    """
    return _log(path, None if robot is None else open_robot(robot), reading)


def compare(
    sim: _LogLike,
    real: _LogLike | None = None,
    *,
    robot: RobotLike | None = None,
    reading: ReadOptions | None = None,
) -> Comparison:
    """Measure `real` against `sim`, or the hardware against its twin in the one bag of a `both` run.

    With `robot`, joints are also matched by its aliases. `reading` describes both files.
    """
    names = None if robot is None else open_robot(robot)
    if real is not None:
        logs = _log(sim, names, reading), _log(real, names, reading)
        result = comparison.compare(*logs)
        doubts = [
            f"{log.source}: its ticks have the servos' zero and direction; --robot gives the joints'"
            for log, other in (logs, logs[::-1])
            if unmounted(log) and not unmounted(other)
        ]
        return replace(result, warnings=(*result.warnings, *doubts), robot=names or _any_robot(logs))
    if isinstance(sim, Log):
        raise InputError(f"{sim.source}: is one log; give two, or the path of a `both` run's bag")
    pair = formats.load_pair(expanded(sim), names, reading)
    return replace(comparison.compare(*pair, same_clock=True), robot=names or _any_robot(pair))


def _any_robot(logs: Sequence[Log]) -> Robot | None:
    """For a picture, which a comparison can do without."""
    for log in reversed(logs):
        with suppress(InputError):
            if robot := recorded_robot(log, None):
                return robot
    return None


def replay(
    logs: _LogLike | Sequence[_LogLike],
    robot: RobotLike | None = None,
    *,
    model: File | None = None,
    base: Base | None = None,
    params: "Fit | File | None" = None,
    set: Mapping[str, float] | None = None,
    seed: int = 0,
    recorded_settings: bool = False,
    reading: ReadOptions | None = None,
) -> Comparison:
    """Run each log's targets through the simulator, and compare it with what the robot did.

    Of one log, even in a list, the result's `sim` is the simulated log. Of several, the result is the mean,
    and has each one under `logs`.

    Args:
        robot: A built-in name, a robot file or a `Robot`. A BAM log and a run's bag need none.
        model: An MJCF file, in place of the robot file's.
        base: "fixed" if the robot hung, and "free" if it stood. None finds out.
        params: Servo parameters: a built-in fit's name, a file or a `Fit`.
        set: Single parameters on top of those, in SI units, by `NAME` or `JOINT.NAME`.
        seed: Seeds everything random.
        recorded_settings: Use the gains and limiters that the servos of a recorded run had.
        reading: What the logs' files leave unsaid.
    """
    from replay_compare.replay_gap import replay_gap

    described, reals = _open(_several(logs), robot, model, base, reading)
    servos = _servos(params)
    results = [
        replay_gap(real, described, servos, set, seed, recorded_settings=recorded_settings, base=base)
        for real in reals
    ]
    return results[0] if len(results) == 1 else comparison.mean(results)


def fit(
    logs: _LogLike | Sequence[_LogLike],
    robot: RobotLike | None = None,
    *,
    validate: _LogLike | Sequence[_LogLike] = (),
    servo_model: str = "auto",
    share: Sequence[str] = (),
    fix: Sequence[str] = (),
    free: Sequence[str] = (),
    bounds: Mapping[str, tuple[float, float]] | None = None,
    hold_out: float = 0.2,
    model: File | None = None,
    base: Base | None = None,
    params: "Fit | File | None" = None,
    set: Mapping[str, float] | None = None,
    recorded_settings: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    progress: "Progress | None" = None,
    reading: ReadOptions | None = None,
) -> "Fit":
    """Identify the servo model from logs of a robot that hung or stood. Other keywords are as for `replay`.

    The search starts from `params` and `set`. A parameter is named `NAME` or `JOINT.NAME`.

    Args:
        validate: Logs that are scored, and never fitted.
        servo_model: "pace", "m1" to "m6", or "auto" to choose from the logs.
        share: Parameters that have one value for all servos.
        fix: Parameters that keep their starting value. Give another with `set`.
        free: Parameters that are fitted in any case.
        bounds: The lowest and highest value of parameters to fit, in SI units.
        hold_out: The share of `logs` that is not fitted. Unless `validate` is given or episodes are
            picked, that share of a data set's episodes is also kept apart and scored.
        jobs: Threads. None uses all cores.
        progress: Called from another thread with a step's name, how much is done, and of how much.
    """
    from mujoco_sim_node.params import load_params
    from replay_compare.sent_targets import as_sent
    from servotwin_identify import fit as fitting
    from servotwin_identify.engine.driving import without_copied_targets

    described, train = _open(_several(logs), robot, model, base, reading)
    start = load_params(described, _servos(params), set)
    scored = _logs(_several(validate), described, model, reading)
    if not (scored or (reading and reading.episodes)):
        train, scored = _some_episodes_apart(train, hold_out)
    train = [without_copied_targets(log) for log in train]
    return fitting.fit(
        [as_sent(log, described.with_base("fixed"), start, recorded_settings) for log in train],
        described,
        start=start,
        validate=[as_sent(log, described.with_base("fixed"), start, recorded_settings) for log in scored],
        base=base,
        model=servo_model.lower(),
        share=_names(share),
        fix=_names(fix),
        free=_names(free),
        bounds=bounds,
        hold_out=hold_out,
        recorded_settings=recorded_settings,
        seed=seed,
        jobs=jobs,
        progress=progress,
    )


def diagnose(
    log: _LogLike | Sequence[_LogLike],
    robot: RobotLike | None = None,
    *,
    policy: File | None = None,
    command: Twist | None = None,
    hanging: _LogLike | None = None,
    model: File | None = None,
    base: Base | None = None,
    params: "Fit | File | None" = None,
    set: Mapping[str, float] | None = None,
    reading: ReadOptions | None = None,
) -> "Diagnosis":
    """Rank the causes of the gap between one or more logs and the simulator.

    Other keywords are as for `replay`.

    Args:
        policy: The ONNX file or built-in policy that `log` is a run of. It adds the transfer gap.
        command: The vx and vy in m/s and wz in rad/s that were asked of it, if `log` does not say.
        hanging: With `policy`, a second log, taken hanging free.
    """
    from mujoco_sim_node.params import load_params
    from replay_compare import causes

    if not (given := _several(log)):
        raise InputError("give at least one log")
    described = robot_of(given[0], robot, model, base, reading, any_angles=True)
    logs, hung = (
        [
            _simulable(one, model)
            for each in some
            for one in _episodes(each, described, reading, any_angles=True)
        ]
        for some in (given, [hanging] if hanging else [])
    )
    require_one_robot(logs if robot is None else [])
    return causes.diagnose(
        logs,
        described,
        load_params(described, _servos(params), set),
        policy=None if policy is None else policy_file(str(policy)),
        command=command,
        hanging=hung,
        base=base,
    )


def save(log: Log, path: File) -> None:
    """Write plain CSV if `path` ends in `.csv`, and a bag otherwise. Nothing is overwritten."""
    formats.save(log, expanded(path))


def open_robot(robot: RobotLike, *, model: File | None = None, base: Base | None = None) -> Robot:
    """A built-in robot or a robot file, with `model` and `base` in place of its MJCF and its base.

    A servo file gives that servo on BAM's bench.
    """
    if base is not None and base not in get_args(Base):
        raise InputError(unknown("base", base, get_args(Base)))
    if not isinstance(robot, Robot):
        mjcf = None if model is None else expanded(model)
        if servo := _PENDULUMS_WITHOUT_FILE.get(str(robot)):
            return _pendulum(SERVOS[servo], None, mjcf, base)
        if isinstance(content := read_yaml(file := robot_file(str(robot))), dict) and "like" in content:
            described = load_servo(file)
            return _pendulum(described.row, described, mjcf, base)
        return load_robot(file, mjcf, base)
    if model is not None:
        raise InputError("`model` needs the robot's name or file; or give it to `open_robot`")
    return robot if base is None else robot.with_base(base)


def _pendulum(servo: ServoType, described: ServoFile | None, mjcf: Path | None, base: Base | None) -> Robot:
    """The built-in pendulum with another servo, at its factory gain and BAM's voltage."""
    pendulum = load_robot(robot_file("pendulum_sts3215"), mjcf, base)
    changes = {"servo": servo.name, "described": described, "gains": Gains(p=servo.factory_p)}
    joints = {name: joint.model_copy(update=changes) for name, joint in pendulum.joints.items()}
    supply = Supply(voltage=servo.bench_volts)
    return Robot(**dict(pendulum) | {"name": f"pendulum_{servo.name}", "supply": supply, "joints": joints})


def _open(
    logs: Sequence[_LogLike],
    robot: RobotLike | None,
    model: File | None,
    base: Base | None,
    reading: ReadOptions | None,
) -> tuple[Robot, list[Log]]:
    """The robot, and the logs as they are for it."""
    if not logs:
        raise InputError("give at least one log")
    described = robot_of(logs[0], robot, model, base, reading)
    loaded = _logs(logs, described, model, reading)
    require_one_robot(loaded if robot is None else [])
    return described, loaded


def _some_episodes_apart(logs: list[Log], share: float) -> tuple[list[Log], list[Log]]:
    """The logs to fit, and episodes from all through a data set to score: at least one, if it has two."""
    episodes = [index for index, log in enumerate(logs) if log.format == "LeRobot"]
    if len(episodes) < 2 or not 0 < share <= 0.5:
        return logs, []
    apart = episodes[:: -round(1 / share)]
    return [log for index, log in enumerate(logs) if index not in apart], [
        logs[index] for index in apart[::-1]
    ]


def robot_of(
    log: _LogLike,
    robot: RobotLike | None,
    model: File | None,
    base: Base | None,
    reading: ReadOptions | None,
    any_angles: bool = False,
) -> Robot:
    """The robot that was given or, failing that, the one that a bag holds or a BAM log implies."""
    if robot is None:
        first = _episodes(log, None, reading, any_angles)[0]
        if first.pendulum is None and (own := recorded_robot(first, expanded(model) if model else None)):
            return open_robot(own, base=base)
        if first.pendulum is None:
            raise InputError(
                f"{first.source}: say which robot this is a log of, with --robot: a built-in name such as "
                "so101, or a robot file that names an MJCF. Without one, `servotwin inspect` gives each "
                "joint's lag behind its target"
            )
        if first.pendulum.servo not in SERVOS:
            raise InputError(
                f"{first.source}: its servo is {first.pendulum.servo}, and only {', '.join(SERVOS)} can be "
                "simulated as they are. Describe it in a servo file, and give that as "
                "--robot: see docs/servos.md. `inspect`, `convert` and `compare` take it as it is"
            )
        robot = f"pendulum_{first.pendulum.servo}"
    return open_robot(robot, model=model, base=base)


def _logs(
    logs: Sequence[_LogLike], robot: Robot, model: File | None, reading: ReadOptions | None
) -> list[Log]:
    """The logs to simulate, with one for each episode of a data set."""
    loaded = [_simulable(each, model) for log in logs for each in _episodes(log, robot, reading)]
    for log in loaded:
        require_within_travel(log, robot)
    return loaded


def _simulable(log: Log, model: File | None) -> Log:
    if log.pendulum and model:
        raise InputError(f"{log.source}: a BAM log brings its own pendulum, so leave out --model")
    return log


def _episodes(
    log: _LogLike, robot: Robot | None, reading: ReadOptions | None, any_angles: bool = False
) -> list[Log]:
    if isinstance(log, Log):
        return [_log(log, robot, reading)]
    return formats.load_all(expanded(log), robot, reading, any_angles=any_angles)


def _log(log: _LogLike, robot: Robot | None, reading: ReadOptions | None) -> Log:
    if isinstance(log, Log):
        log = cut(log, reading.start, reading.end) if reading else log
        return log if robot is None else formats.for_robot(log, robot)
    return formats.load(expanded(log), robot, reading)


def _several(logs: _LogLike | Sequence[_LogLike]) -> list[_LogLike]:
    return [logs] if isinstance(logs, Log | str | PathLike) else list(logs)


def _names(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _servos(params: "Fit | File | None") -> "Path | Params | None":
    if isinstance(params, str | PathLike):
        return params_file(str(params))
    return None if params is None else params.params
