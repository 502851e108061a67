"""The round trip and error rate of the control loop's read, and whether the control rate fits."""

import time
from collections import Counter
from collections.abc import Mapping
from statistics import median

from servo_hw_interface._bus import BusError
from servo_hw_interface._difference import FIX
from servo_hw_interface._family import RETURN_DELAY_S
from servo_hw_interface._framing import SYNC_READ, SYNC_WRITE
from servo_hw_interface._registers import Values
from servo_hw_interface._servos import Servos
from servo_hw_interface.doctor._report import Finding, Timing

_MOST_READS, _LEAST_READS = 200, 20
_BUDGET_S = 1.0
_SLOW_ADAPTER_S = 0.008
"""Half of an FTDI adapter's default latency timer."""
_MOST_ERRORS = 0.02
_LATENCY_FIX = (
    "on an FTDI adapter such as the U2D2, write 1 to /sys/bus/usb-serial/devices/ttyUSB0/latency_timer "
    "(with your port's name); otherwise avoid hubs and virtual machines"
)


def measure(servos: Servos, registers: Mapping[int, Values]) -> tuple[Timing, list[Finding]]:
    """For the servos in `registers`. No goal is sent, so the goals' time on the wire is calculated."""
    ids, robot = list(registers), servos.robot
    # Only its size matters, so a packed block need not be set up.
    packing = servos.family.packing(list(registers.values()))
    block = packing.block if packing else servos.family.sampled
    trips: list[float] = []
    blamed: Counter[int | None] = Counter()
    deadline = time.monotonic() + _BUDGET_S
    for reads in range(1, _MOST_READS + 1):
        start = time.monotonic()
        try:
            servos.bus.read(ids, block)
            trips.append(time.monotonic() - start)
        except BusError as error:
            blamed[error.servo_id] += 1
        if reads >= _LEAST_READS and time.monotonic() > deadline:
            break
    findings = [_errors(servos, blamed, reads)] if blamed else []
    if not trips:
        return Timing(reads, reads, None, None, None, robot.rate_hz, False), findings

    waits_s = sum(values["return_delay"] for values in registers.values()) * RETURN_DELAY_S
    read_s = servos.bus.wire_s(len(ids), block.size, SYNC_READ) + waits_s
    write_s = servos.bus.wire_s(len(ids), servos.family.registers["goal_position"].size, SYNC_WRITE)
    trip_s = median(trips)
    cycle_s = trip_s + write_s
    slow_adapter = trip_s - read_s > _SLOW_ADAPTER_S
    if slow_adapter:
        problem = f"replies take {(trip_s - read_s) * 1e3:.1f} ms longer than the wire needs"
        findings.append(Finding("warn", "latency", None, problem, _LATENCY_FIX))
    if not (fits := cycle_s <= robot.period):
        fixes = ["shorten the adapter's latency"] if slow_adapter else []
        fixes += [f"clear the return delays with {FIX}"] if waits_s else []
        fixes += ["raise bus.baud_rate"] if robot.bus.baud_rate < max(servos.family.baud_rates) else []
        problem = (
            f"a cycle takes {cycle_s * 1e3:.1f} ms, but {robot.rate_hz:g} Hz leaves {robot.period * 1e3:.1f}"
        )
        fix = ", or ".join([*fixes, f"set rate_hz below {1 / cycle_s:.0f}"])
        findings.append(Finding("fail", "rate", None, problem, fix))
    elif late := sum(trip + write_s > robot.period for trip in trips):
        problem = f"{late} of {reads} reads took longer than a period, and a run would miss them"
        fix = "close busy programs, and plug the adapter straight into the computer"
        findings.append(Finding("warn", "late", None, problem, fix))
    timing = Timing(reads, blamed.total(), trip_s * 1e3, max(trips) * 1e3, cycle_s * 1e3, robot.rate_hz, fits)
    return timing, findings


def _errors(servos: Servos, blamed: Counter[int | None], reads: int) -> Finding:
    worst, count = blamed.most_common(1)[0]
    name = servos.robot.names[servos.ids.index(worst)] if worst in servos.ids else None
    share = blamed.total() / reads
    problem = f"{blamed.total()} of {reads} reads failed" + (f", {count} of them here" if name else "")
    fix = "reseat or replace the cables, check the supply and its ground, and that no two servos share an id"
    return Finding("fail" if share > _MOST_ERRORS else "warn", "errors", name, problem, fix)
