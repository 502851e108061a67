"""`--max-delay-ms` and its fellows."""

import json

import numpy as np
import pytest

from replay_compare.comparison import mean
from servotwin import InputError, Log, Series, Thresholds, compare, save
from servotwin.cli import main

TIME = np.arange(1000) * 0.01


def wave(lag):
    return 0.3 * np.sin(2 * np.pi * (TIME - lag))


def log(**positions):
    targets = np.tile(0.3 * np.sin(TIME**2)[:, None], len(positions))
    values = np.column_stack(list(positions.values()))
    return Log(
        source="log", joints=tuple(positions), targets=Series(TIME, targets), positions=Series(TIME, values)
    )


# 30 ms of a 1 Hz sine is 10.8 degrees, and a mean error of 0.3 * 2 sin(0.03 pi) * 2 / pi = 0.036 rad.
@pytest.mark.parametrize("lag", [0.03, -0.03])
@pytest.mark.parametrize(
    ("name", "figure"), [("max_delay_ms", 30), ("max_phase_deg", 10.8), ("max_mae_rad", 0.036)]
)
def test_one_joint_past_a_limit_fails_whether_late_or_early(name, figure, lag):
    result = compare(log(a=wave(0), b=wave(0)), log(a=wave(0), b=wave(lag)))
    assert Thresholds(**{name: 1.05 * figure}).check(result).passed
    [failure] = Thresholds(**{name: 0.95 * figure}).check(result).failures
    assert failure.startswith("b has")


def test_a_joint_at_rest_is_not_checked_but_a_stuck_one_fails():
    rest, limit = np.zeros_like(TIME), Thresholds(max_delay_ms=10)
    verdict = limit.check(compare(log(a=wave(0), b=rest), log(a=wave(0), b=rest)))
    assert verdict.passed and len(verdict.unchecked) == 1
    assert not limit.check(compare(log(a=wave(0), b=wave(0)), log(a=wave(0), b=rest))).passed
    assert not limit.check(compare(log(b=rest), log(b=rest))).passed


CHIRP = 0.3 * np.sin(TIME**2)


@pytest.mark.parametrize("wrong", [-CHIRP, CHIRP[::-1], 0 * CHIRP], ids=["inverted", "unrelated", "stuck"])
def test_a_joint_too_wrong_to_have_a_delay_fails_even_in_one_log_of_several(wrong):
    good = log(a=CHIRP, b=CHIRP)
    bad, limit = compare(good, log(a=CHIRP, b=wrong)), Thresholds(max_delay_ms=10)
    for result in (bad, mean([compare(good, good), bad])):
        [failure] = limit.check(result).failures
        assert failure.startswith("b has no delay_ms")


def test_a_joint_that_is_only_shaken_is_not_checked():
    sim, real = log(a=CHIRP, b=CHIRP / 30), log(a=CHIRP, b=CHIRP[::-1] / 30)
    verdict = Thresholds(max_delay_ms=10).check(compare(sim, real))
    assert verdict.passed and "do not match" in verdict.unchecked[0]


@pytest.mark.parametrize("limit", [-1, np.nan, np.inf])
def test_a_limit_that_nothing_or_everything_meets_is_refused(limit):
    with pytest.raises(InputError, match="--max-mae-rad"):
        Thresholds(max_mae_rad=limit)


@pytest.mark.parametrize(("limit", "status"), [("35", 0), ("0", 1), ("-1", 2), ("soon", 2)])
def test_the_exit_status_tells_a_failed_check_from_bad_input(tmp_path, monkeypatch, capsys, limit, status):
    monkeypatch.chdir(tmp_path)
    save(log(a=wave(0)), "sim.csv")
    save(log(a=wave(0.03)), "real.csv")
    words = f"servotwin compare sim.csv real.csv --json - --max-delay-ms {limit}"
    monkeypatch.setattr("sys.argv", words.split())
    with pytest.raises(SystemExit) as end:
        main()
    out, err = capsys.readouterr()
    assert end.value.code == status
    if status == 2:
        assert not out and "--max-delay-ms" in err
    else:
        assert json.loads(out)["check"]["passed"] == (not status)


def test_a_name_in_an_error_cannot_drive_the_terminal(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["servotwin", "inspect", "absent\x1b[2J.csv"])
    with pytest.raises(SystemExit, match="2"):
        main()
    assert r"absent\x1b[2J.csv" in capsys.readouterr().err
