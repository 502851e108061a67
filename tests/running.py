"""Runs the product as a user does: as processes, on loopback, in a ROS domain of the test's own."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from servotwin_core.ros.environment import loopback_environment

SERVOTWIN = [sys.executable, "-P", "-m", "servotwin"]
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
DOMAIN = str(
    1 + (os.getppid() if "PYTEST_XDIST_WORKER" in os.environ else os.getpid()) % 25 * 4 + _WORKER % 4
)
PATIENCE_S = 180


def environment(**more):
    own = {
        "ROS_DOMAIN_ID": DOMAIN,
        "COLUMNS": "120",
        "PYTHONDONTWRITEBYTECODE": "",
        "OPENBLAS_NUM_THREADS": "1",
    }
    return {**os.environ, **loopback_environment(), **own, **more}


def servotwin(*arguments, status=0, cwd=None, **env):
    done = subprocess.run(
        [*SERVOTWIN, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env=environment(**env),
        timeout=PATIENCE_S,
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def report(*arguments, **options):
    return json.loads(servotwin(*arguments, "--json", "-", **options).stdout)


def wait_until(happened):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := happened()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


class Background:
    """A command that runs while the test goes on. Every process that it starts inherits a mark."""

    def __init__(self, command, output, env):
        self._mark = uuid4().hex
        self._output = output
        with output.open("w") as file:
            self.process = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=subprocess.STDOUT,
                env={**env, "SERVOTWIN_TEST_MARK": self._mark},
                start_new_session=True,
            )

    @property
    def output(self):
        return self._output.read_text()

    def processes(self):
        """The command line of each living process that has the mark, by pid."""
        found = {}
        for folder in Path("/proc").glob("[0-9]*"):
            try:
                if self._mark.encode() in (folder / "environ").read_bytes():
                    found[int(folder.name)] = (folder / "cmdline").read_text().replace("\0", " ")
            except OSError:
                continue
        return found

    def pid_of(self, word):
        return next(pid for pid, command in self.processes().items() if word in command)

    def wait_until(self, happened):
        def check():
            assert self.process.poll() is None, self.output
            return happened()

        return wait_until(check)

    def wait_until_recording(self, bag, size=30_000):
        self.wait_until(lambda: sum(file.stat().st_size for file in bag.glob("*.mcap")) > size)

    def finish(self):
        return self.process.wait(PATIENCE_S)


@contextmanager
def background(command, folder, **env):
    running = Background(command, folder / f"{uuid4().hex}.txt", environment(**env))
    try:
        yield running
    finally:
        for pid in running.processes():
            os.kill(pid, 9)
        running.process.wait()
