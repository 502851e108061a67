"""The command `fit`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import servotwin
from servotwin.cli import flags, next_step
from servotwin.cli.flag_groups import with_reading
from servotwin_core.errors import InputError
from servotwin_logs.read_options import ReadOptions

_NAME = "[JOINT.]NAME"


@with_reading
def fit(
    logs: Annotated[
        list[str],
        Argument(metavar="LOG... [--validate LOG...]", help="Logs of any format."),
    ],
    out: Annotated[Path, Option(metavar="FILE", help="The parameter file to write, for --params.")],
    robot: flags.OptionalRobot = None,
    servo_model: Annotated[
        str, Option(metavar="auto|pace|m1..m6", help="auto chooses from the logs.")
    ] = "auto",
    share: Annotated[
        list[str] | None, Option(metavar=_NAME, help="One value for all servos. Repeatable.")
    ] = None,
    fix: Annotated[
        list[str] | None, Option(metavar=f"{_NAME}[=VALUE]", help="Do not fit this. Repeatable.")
    ] = None,
    free: Annotated[list[str] | None, Option(metavar=_NAME, help="Fit this in any case. Repeatable.")] = None,
    bound: Annotated[
        list[str] | None, Option(metavar=f"{_NAME}=LOW,HIGH", help="Fit this within a range. Repeatable.")
    ] = None,
    hold_out: Annotated[
        float, Option(metavar="SHARE", help="The share of the logs that is not fitted.")
    ] = 0.2,
    json_file: flags.Json = None,
    html_file: flags.Html = None,
    model: flags.Model = None,
    base: flags.Stood = None,
    params: flags.Params = None,
    set: flags.Set = None,
    recorded_settings: Annotated[
        bool, Option("--recorded-settings", help="Use the gains and limiters that the bags' servos had.")
    ] = False,
    seed: flags.Seed = 0,
    jobs: flags.Threads = None,
    *,
    reading: ReadOptions,
) -> None:
    """Identify the servo model from logs of a robot that hung or stood.

    The logs after --validate are scored, and never fitted. The search starts from --params and --set.
    Ctrl-C keeps the best result so far. BAM logs bring their own pendulum, and need no --robot.
    """
    from mujoco_sim_node.params import parse_overrides
    from servotwin_identify import fit as fitting
    from servotwin_report.output import Output
    from servotwin_report.results.fit import describe_fit
    from servotwin_report.terminal.progress import progress_bar

    output = Output(json_file, html_file, out)
    if str(out) == "-":
        raise InputError("--out needs a file's name; for standard output, add --json -")
    train, validate = _split(logs)
    if robot:  # A BAM log names its robot itself, and its fit is short, so `save_fit` is soon enough.
        described = servotwin.open_robot(robot)
        fitting.check_destination(out, described.name, described.names)
    overrides = parse_overrides([*(set or []), *(each for each in fix or [] if "=" in each)])
    with progress_bar("Starting") as progress:
        result = servotwin.fit(
            train,
            robot,
            validate=validate,
            model=model,
            base=base,
            params=params,
            set=overrides,
            servo_model=servo_model,
            share=share or [],
            fix=[each.partition("=")[0].strip() for each in fix or []],
            free=free or [],
            bounds=fitting.parse_bounds(bound or []),
            hold_out=hold_out,
            recorded_settings=recorded_settings,
            seed=seed,
            jobs=jobs,
            progress=progress,
            reading=reading,
        )
    fitting.save_fit(result, out)
    replay = partial(
        servotwin.replay,
        [*train, *validate],
        robot,
        model=model,
        base=base,
        seed=seed,
        recorded_settings=recorded_settings,
        reading=reading,
    )
    curves = (replay(params=params, set=overrides), replay(params=result)) if html_file else ()
    output.emit("fit", result.to_json(), describe_fit(result, *curves))
    next_step.after_saving(out)
    if robot:
        next_step.after_fit(out, servotwin.open_robot(robot), robot, model)


def _split(words: list[str]) -> tuple[list[Path], list[Path]]:
    """The logs before and after `--validate`. An option of the parser's own would take only one of them."""
    train: list[Path] = []
    validate: list[Path] = []
    current = train
    for word in words:
        flag, _, value = word.partition("=")
        if flag == "--validate":
            current = validate
            current += [Path(value)] if value else []
        elif word.startswith("--"):
            raise InputError(f"no such option: {flag}; see servotwin fit --help")
        else:
            current.append(Path(word))
    if not train or (current is validate and not validate):
        raise InputError("give the logs to fit first, and at least one more after --validate")
    if both := {path.resolve() for path in train} & {path.resolve() for path in validate}:
        raise InputError(f"{min(both)}: given both to fit and to --validate")
    return train, validate
