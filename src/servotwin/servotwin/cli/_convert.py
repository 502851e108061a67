from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import servotwin
from replay_compare.read_options import ReadOptions
from servotwin.cli import _flags
from servotwin.cli._groups import with_reading
from servotwin_core.errors import InputError
from servotwin_core.paths import expanded


@with_reading
def convert(
    log: _flags.LogFile,
    destination: Annotated[
        Path | None, Argument(metavar="OUT", help="Plain CSV if it ends in .csv, and otherwise a bag.")
    ] = None,
    out: Annotated[Path | None, Option("--out", metavar="OUT", help="Another way to give OUT.")] = None,
    robot: _flags.OptionalRobot = None,
    *,
    reading: ReadOptions,
) -> None:
    """Write any log as a bag or plain CSV, in radians and seconds. Nothing is overwritten."""
    from rich.console import Console

    from replay_compare import formats
    from replay_compare.terminal import plain, print_warnings

    given = [expanded(path) for path in (destination, out) if path]
    if len(given) != 1 or str(given[0]) == "-":
        raise InputError("name one file or folder to write, as in `servotwin convert LOG OUT.csv`")
    (path,) = given
    formats.refuse_existing(path)
    names = None if robot is None else servotwin.open_robot(robot)
    loaded = formats.load(expanded(log), names, reading, need_targets=False)
    formats.save(loaded, path)
    print_warnings([*loaded.warnings, *formats.not_kept(loaded, path)], Console(stderr=True), soft_wrap=True)
    counts = (
        f"{len(loaded.joints)} joint(s), {len(loaded.targets)} targets, {len(loaded.positions)} positions"
    )
    kind = "a bag's folder" if path.is_dir() else "plain CSV"
    Console().print(plain(f"wrote {path}, {kind}: {counts}"), soft_wrap=True)
