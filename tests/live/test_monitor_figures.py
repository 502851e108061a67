import io

from rich.console import Console

from servotwin.monitor.screen import draw
from servotwin.monitor.watch import Watch
from servotwin_core.backend import Level, Status


def test_the_monitor_shows_each_joints_gap_beside_its_angles():
    watch = Watch("/")
    watch.measured(100, ["hip", "knee"], [0.5, 0.25], 7.0)
    figures = {"delay_ms": "41.5", "mae_rad": "0.0123", "phase_deg": "nan"}
    rows = [
        Status("twin hip", Level.WARN, "delay past 30 ms", figures),
        Status("twin knee", Level.OK, "at rest"),
    ]
    watch.diagnostics(100, rows)
    console = Console(file=io.StringIO(), width=120)
    console.print(draw(watch.snapshot(100.1)))
    *_, hip, knee = (" ".join(line.split()) for line in console.file.getvalue().splitlines())
    assert hip == "hip - - 0.500 41.5 12.3 - delay past 30 ms"
    assert knee == "knee - - 0.250 - - -"
