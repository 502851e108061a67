from typing import Annotated

from typer import Argument, Option

from servotwin.cli import _flags
from servotwin_core.errors import InputError


def monitor(
    namespace: _flags.Namespace = None,
    as_json: Annotated[
        bool, Option("--json", help="Stream one JSON object a line to standard output.")
    ] = False,
    duration: Annotated[
        float | None, Option(metavar="S", help="How long to watch. Default: until Ctrl-C.")
    ] = None,
    destination: Annotated[str, Argument(metavar="[-]", hidden=True)] = "-",
) -> None:
    """Watch a run: asked, applied and measured for each joint, and why they differ."""
    if destination != "-":
        raise InputError(
            f"monitor does not take {destination!r}: it writes to standard output, so use `--json > FILE`"
        )
    if duration is not None and not duration > 0:
        raise InputError(f"--duration must be more than 0 seconds, got {duration:g}")

    from servotwin._client import connected

    with connected("monitor", namespace) as node:
        from servotwin._monitor.node import frames
        from servotwin._monitor.show import show

        show(frames(node, duration), as_json)
