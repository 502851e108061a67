from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from servotwin.cli import _flags, _next


def robot(
    name: Annotated[str, Argument(metavar="NAME|FILE", help="A built-in robot's name, or a robot file.")],
    out: Annotated[Path, Option(metavar="FILE", help="The new robot file.")],
    model: _flags.Model = None,
) -> None:
    """Write a copy of a robot file, for you to edit. With --model, the copy names that MJCF."""
    from servotwin._calibrate import copy_robot

    copy_robot(name, out, model)
    _next.after_copy(out)
