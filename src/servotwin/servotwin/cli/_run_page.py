"""`run --html`. The live comparison keeps no motion, so the page is made from the bag afterwards."""

import sys
from pathlib import Path

import servotwin
from replay_compare.output import Output
from servotwin._stack import supervisor
from servotwin._stack.description import new_bag
from servotwin._stack.options import RunOptions
from servotwin_core.errors import InputError, ServotwinError


def run_with_page(options: RunOptions, html_file: Path) -> int:
    """Gives the run's exit status."""
    if not options.twinned:
        raise InputError("--html needs --backend both or --replay, which compare")
    if not options.record or options.role == "robot":
        raise InputError("--html is made from the run's bag, which --no-record and --role robot leave out")
    bag = options.bag or new_bag(servotwin.open_robot(options.robot, model=options.model), options)
    Output(options.json_file, html_file, bag, "--bag")
    status = supervisor.run(options.model_copy(update={"bag": bag})).status
    try:
        result = servotwin.compare(bag)
    except ServotwinError as error:
        print(f"{html_file} was not written: {error}", file=sys.stderr)
        return status or 1
    Output(html_file=html_file).emit("run", result.to_json(), lambda console: None, result)
    return status
