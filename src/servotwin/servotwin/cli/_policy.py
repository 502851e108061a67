from typing import Annotated, Literal

from typer import Argument

from servotwin.cli import _flags
from servotwin_core.errors import InputError


def policy(
    action: Annotated[Literal["list", "select", "swap"], Argument(help="What to do.")] = "list",
    which: Annotated[
        str | None,
        Argument(help="To select: a policy's name, or auto to choose by rule. To swap: [NAME=]FILE."),
    ] = None,
    namespace: _flags.Namespace = None,
) -> None:
    """List the policies of a run that is going on, select one, or swap one's file."""
    if (action == "list") != (which is None):
        raise InputError("write `policy list`, `policy select NAME` or `policy swap [NAME=]FILE`")

    from servotwin import _policy_client

    if which is None:
        print(_policy_client.listing(namespace))
    else:
        print((_policy_client.select if action == "select" else _policy_client.swap)(which, namespace))
