"""How often `diagnose` is right: on seeded faults in simulated logs, and on recordings of real arms.

    python benchmarks/diagnosis_cases.py [--only seeded|real] [--cases 300] [--first-seed 90000] [--jobs 1]

Seeded. tests/diagnosis/seeded_faults.py draws each case, and says which faults are observable. A fault is
named if a finding has its joint and cause, alone or as one that the log cannot tell from another. Of the
observable faults 95 % must be named, 95 % of the findings must be true, and 95 % of the intervals must cover.
The default seeds were not used to develop the method.

Real. Each untouched log must have at most four findings and no set-up mistake, and the dead times of an arm's
logs must overlap. Then 50 ms of delay is edited into a joint, for two in each log whose readings that moves
by five ticks on average. It must be the first finding in 9 of 10. Times are CPU seconds.

Exit status 1 if a target is missed.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # Idle threads spin, and would be counted.

import argparse
import json
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import servotwin
from servotwin_core.log import Log
from servotwin_core.units import TICK_RAD

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from diagnosis import seeded_faults

DATA = Path(__file__).parents[2] / "shared/data"
TARGET, LATE_TARGET, MOST_FINDINGS = 0.95, 0.9, 4
LATE_S, LATE_JOINTS = 0.05, 2
LEROBOT_RANGES = (2549, 2303, 2205, 2287, 3835, 1484)
"""Ticks, from the smallest step between each joint's readings."""


def judge(seed: int) -> Counter[tuple[str, str]]:
    """The counts of one case, by group and by what is counted."""
    case = seeded_faults.draw(seed)
    start = time.process_time()
    findings = servotwin.diagnose(case.log, case.robot).findings
    counts: Counter[tuple[str, str]] = Counter()

    def count(what: str, hit: float, *groups: str) -> None:
        for group in ("all", case.robot.name, f"with {len(case.faults)}", *groups):
            counts.update({(group, what): 1, (group, f"{what} hit"): hit})

    count("cases", time.process_time() - start)
    for fault in case.observable:
        count("named", any(map(fault.is_named_by, findings)), fault.kind)
        count("first", any(fault.is_named_by(each, only_first=True) for each in findings), fault.kind)
    for finding in findings:
        count("true", any(fault.is_named_by(finding) for fault in case.faults))
        for fault in case.faults:
            if fault.size is not None and finding.size_ci and fault.is_named_by(finding, only_first=True):
                count("covered", finding.size_ci[0] <= fault.size <= finding.size_ci[1], fault.kind)
    return counts


def seeded(options: argparse.Namespace) -> bool:
    with ProcessPoolExecutor(options.jobs) as pool:
        counts: Counter[tuple[str, str]] = Counter()
        for each in pool.map(judge, range(options.first_seed, options.first_seed + options.cases)):
            counts.update(each)
    columns = {"named": "named", "first": "as the cause", "true": "true", "covered": "covered"}
    print(f"{'':20}{''.join(f'{title:>16}' for title in columns.values())}{'CPU s':>8}")
    robots = dict.fromkeys(seeded_faults.ROBOTS)
    for group in (
        "all",
        *robots,
        "with 1",
        "with 2",
        "with 3",
        *seeded_faults.OF_A_SERVO,
        *seeded_faults.OF_THE_SET_UP,
    ):
        cells = (
            f"{counts[group, f'{what} hit']} of {counts[group, what]}" if counts[group, what] else ""
            for what in columns
        )
        seconds = (
            f"{counts[group, 'cases hit'] / counts[group, 'cases']:8.1f}" if counts[group, "cases"] else ""
        )
        print(f"{group:20}{''.join(f'{cell:>16}' for cell in cells)}{seconds}")
    shares = {
        what: counts["all", f"{what} hit"] / counts["all", what] for what in ("named", "true", "covered")
    }
    for what, share in shares.items():
        print(
            f"{what}: {share:.1%}, target {TARGET:.0%}: {'met' if share >= TARGET else 'MISSED'}", flush=True
        )
    return min(shares.values()) >= TARGET


def arms() -> dict[str, list[Log]]:
    names = servotwin.open_robot("so101").names
    calibration = {
        name: {"id": id, "drive_mode": 0, "homing_offset": 0, "range_min": 100, "range_max": 100 + span}
        for id, (name, span) in enumerate(zip(names, LEROBOT_RANGES, strict=True), 1)
    }
    with TemporaryDirectory() as folder:
        (file := Path(folder, "follower.json")).write_text(json.dumps(calibration))
        readings = [servotwin.ReadOptions(episode=each, calibration=file) for each in (0, 1)]
        episodes = [servotwin.load(DATA / "lerobot-so101", "so101", reading=each) for each in readings]
    return {
        "SAGE": [servotwin.load(path, "so101") for path in sorted(DATA.glob("so101-arm/*/*/"))],
        "second": [
            servotwin.load(path, "so101") for path in sorted(DATA.glob("so101-second-arm/*_as_sent.csv"))
        ],
        "LeRobot": episodes,
    }


def real(options: argparse.Namespace) -> bool:
    met, first, rng = True, [], np.random.default_rng(options.first_seed)
    for arm, logs in arms().items():
        intervals = []
        for log in logs:
            start = time.process_time()
            result = servotwin.diagnose(log, "so101")
            seconds, (low, high) = time.process_time() - start, result.dead_time_ci or (0, np.inf)
            intervals.append((low, high))
            met &= len(result.findings) <= MOST_FINDINGS and not any(each.mistake for each in result.findings)
            found = [
                f"{each.joint or 'all'}: {each.cause}{' (MISTAKE)' * each.mistake}"
                for each in result.findings
            ]
            print(
                f"{arm:8}{Path(log.source).name:27.26}{np.ptp(log.positions.time):4.0f} s in {seconds:4.1f}",
                end="",
            )
            print(f", dead time {1e3 * low:.0f} to {1e3 * high:.0f} ms; {', '.join(found) or 'no finding'}")
            late = {name: seeded_faults.delayed(log, [name], LATE_S) for name in log.joints}
            moved = {
                name: np.nanmean(np.abs(each.positions.values - log.positions.values), axis=0).max()
                for name, each in late.items()
            }
            for name in rng.permutation([name for name in late if moved[name] > 5 * TICK_RAD])[:LATE_JOINTS]:
                findings = servotwin.diagnose(late[name], "so101").findings
                first.append([(each.joint, each.cause) for each in findings[:1]] == [(name, "delay")])
                print(f"{'':12}{name} late: {'first' if first[-1] else 'NOT FIRST'}", flush=True)
        agree = max(low for low, _ in intervals) <= min(high for _, high in intervals)
        print(f"{arm}: the dead times {'agree' if agree else 'DISAGREE'}")
        met &= agree
    print(
        f"Untouched logs: {'met' if met else 'MISSED'}. Late joints: first in {sum(first)} of {len(first)}."
    )
    return bool(met and np.mean(first) >= LATE_TARGET)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", choices=("seeded", "real"))
    parser.add_argument("--cases", type=int, default=300)
    parser.add_argument("--first-seed", type=int, default=90_000)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    met = [each(options) for each in (seeded, real) if options.only in (None, each.__name__)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
