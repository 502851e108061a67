"""Where the frames go: a live screen, plain text, or JSON lines."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from rich.console import Console
from rich.live import Live

from servotwin._monitor.screen import draw, no_run
from servotwin._monitor.snapshot import Snapshot
from servotwin_core.errors import ServotwinError


def show(frames: Iterable[Snapshot], as_json: bool) -> None:
    """Until the frames end, Ctrl-C, or the reader leaves. Raises if they end with no run found."""
    frame = None
    try:
        with _writer(as_json) as write:
            for frame in frames:
                write(frame)
    except KeyboardInterrupt:
        return
    except BrokenPipeError:
        # Python flushes once more on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return
    if frame and frame.state == "no_run":
        raise ServotwinError(no_run(frame.namespace))


@contextmanager
def _writer(as_json: bool) -> Iterator[Callable[[Snapshot], None]]:
    console = Console()
    if as_json:
        yield lambda frame: print(json.dumps(frame.to_json(), allow_nan=False), flush=True)
    elif console.is_terminal and not console.is_dumb_terminal:
        with Live(console=console, auto_refresh=False) as live:
            yield lambda frame: live.update(draw(frame), refresh=True)
    else:
        yield partial(_append, console)


def _append(console: Console, frame: Snapshot) -> None:
    with console.capture() as drawn:
        console.print(draw(frame))
    print(drawn.get(), flush=True)
