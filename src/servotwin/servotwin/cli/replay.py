from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from servotwin.cli import flags
from servotwin_core.errors import InputError


def replay(
    logs: Annotated[
        list[Path], Argument(metavar="LOG...", help="Bags, CSV files, SAGE folders or BAM logs.")
    ],
    robot: flags.OptionalRobot = None,
    out: Annotated[
        Path | None, Option(metavar="BAG_OR_CSV", help="Save the simulated motion of one log.")
    ] = None,
    json_file: flags.Json = None,
    model: flags.Model = None,
    base: flags.Base = "fixed",
    params: flags.Params = None,
    set: flags.Set = None,
    seed: flags.Seed = 0,
    recorded_settings: Annotated[
        bool, Option("--recorded-settings", help="Use the gains and limiters that the bag's servos had.")
    ] = False,
) -> None:
    """Run logs' targets through the simulator, and compare it with what the robot did.

    BAM logs bring their own pendulum, and need no --robot.
    """
    from mujoco_sim_node.params import parse_overrides
    from replay_compare import comparison, formats
    from replay_compare.output import Output
    from replay_compare.replay import replay as simulate
    from replay_compare.table import print_comparison

    output = Output(json_file)
    if out:
        if len(logs) > 1:
            raise InputError(f"--out saves one log, and {len(logs)} were given")
        if json_file and out.resolve() == json_file.resolve():
            raise InputError(f"{out}: given to both --out and --json")
        formats.refuse_existing(out)
    described, reals = flags.open_logs(logs, robot, model, base)
    overrides, results = parse_overrides(set or []), []
    for real in reals:
        sim = simulate(real, described, params, overrides, seed, recorded_settings=recorded_settings)
        results.append(comparison.compare(sim, real, same_clock=True))
        if out:
            formats.save(sim, out)
    result = comparison.mean(results) if len(results) > 1 else results[0]
    output.emit("replay", result.to_json(), partial(print_comparison, result))
