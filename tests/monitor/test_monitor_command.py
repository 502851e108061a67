import json
import os
import pty
import signal
import subprocess

import pytest

from running import PATIENCE_S, SERVOTWIN, background, environment, servotwin
from servotwin_core.run_info import sha256
from support import ROOT

pytestmark = pytest.mark.ros


def monitor(*arguments, stdout=subprocess.PIPE, **env):
    """It ends by itself in the end, so that a test that waits in vain fails."""
    command = [*SERVOTWIN, "monitor", "--duration", str(PATIENCE_S), *arguments]
    return subprocess.Popen(command, stdout=stdout, stderr=subprocess.PIPE, text=True, env=environment(**env))


def test_it_follows_a_run_from_before_its_start_until_after_its_end(tmp_path):
    run = [*SERVOTWIN, "run", "--robot", "so101", "--policy", "so101_reach", "--no-record"]
    run += ["--backend", "real", "--port", "emulated", "--namespace", "watched", "--duration", "600"]
    with monitor("--namespace", "watched", "--json", "-") as watching:
        frames = map(json.loads, watching.stdout)
        assert next(frames)["state"] == "no_run"
        with background(run, tmp_path) as running:
            live = next(
                frame
                for frame in frames
                if frame["bus"]
                and frame["bus"]["reads"] > 150
                and all(each["asked"] and each["reason"] is None for each in frame["joints"].values())
            )
            running.process.send_signal(signal.SIGINT)
            ended = next(frame for frame in frames if frame["state"] == "stale")
        watching.stdout.close()
        assert (watching.wait(PATIENCE_S), watching.stderr.read()) == (0, "")
    assert (live["format_version"], live["robot"], live["backend"]) == (1, "so101", "emulated")
    assert live["policy"]["sha256"] == sha256(ROOT / "config/policies/so101_reach.onnx")
    assert live["policy"]["name"] == "main"
    assert 0 < live["loop"]["rate_hz"] < 55
    assert len(live["joints"]) == 6
    for joint in live["joints"].values():
        assert joint["applied"] == joint["asked"]
    assert ended["stale"]["measured"] > 1


def test_with_no_run_it_says_so_and_fails():
    done = servotwin("monitor", "--namespace", "nobody", "--duration", "0.3", status=1)
    assert "no run found in the namespace /nobody" in done.stderr


def test_ctrl_c_gives_the_terminal_its_cursor_back():
    ours, theirs = pty.openpty()
    with monitor("--namespace", "nobody", stdout=theirs, TERM="xterm") as watching:
        os.close(theirs)
        shown = b""
        while b"no run found" not in shown:
            shown += os.read(ours, 4096)
        watching.send_signal(signal.SIGINT)
        while b"\x1b[?25h" not in shown:
            shown += os.read(ours, 4096)
        assert (watching.wait(PATIENCE_S), watching.stderr.read()) == (0, "")
    os.close(ours)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--json", "out.json"], "--json > FILE"),
        (["--duration", "nan"], "more than 0"),
        (["--namespace", "no spaces"], "no spaces"),
    ],
)
def test_bad_flags_are_refused(arguments, cause):
    assert cause in servotwin("monitor", *arguments, status=2).stderr
