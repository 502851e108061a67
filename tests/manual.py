"""Takes the commands from a page of the manual, and runs them as a reader would."""

import os
import subprocess
import sys
from pathlib import Path

from markdown_it import MarkdownIt

from running import PATIENCE_S, environment
from support import ROOT


def blocks(page, language="sh"):
    """The text of each fenced block in that language. `page` is relative to the repository."""
    tokens = MarkdownIt().parse((ROOT / page).read_text(encoding="utf-8"))
    return [each.content for each in tokens if each.type == "fence" and each.info.strip() == language]


def shell(block):
    """A command that runs the block, and ends at its first failure. It also suits `running.background`."""
    return ["bash", "-e", "-o", "pipefail", "-c", block]


def on_path():
    """The variable that lets a shell find the `servotwin` under test."""
    return {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def run(block, folder, status=0, timeout=PATIENCE_S, **env):
    """What the block printed, on both streams."""
    done = subprocess.run(
        shell(block),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        cwd=folder,
        env=environment(**on_path() | env),
        timeout=timeout,
    )
    assert done.returncode == status, block + done.stdout
    assert "Traceback" not in done.stdout, block + done.stdout
    return done.stdout
