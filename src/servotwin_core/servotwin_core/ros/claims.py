"""Keeps two runs on one machine off each other's topics, however slow discovery is. Imports no ROS."""

import errno
import hashlib
import os
import socket

from servotwin_core.errors import ServotwinError


def claim(name: str, topic: str) -> socket.socket:
    """Hold `name` in this ROS domain until the result is closed or the process ends, or else refuse."""
    key = hashlib.sha256(f"{os.environ.get('ROS_DOMAIN_ID') or 0} {name}".encode()).hexdigest()
    held = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    try:
        held.bind(f"\0servotwin-{key}")  # Linux's abstract names leave nothing behind.
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            held.close()
            raise taken(topic) from None
    return held


def taken(topic: str) -> ServotwinError:
    """The refusal for a topic that another run has."""
    return ServotwinError(
        f"another run already publishes {topic}. Stop it, or use another namespace or ROS_DOMAIN_ID."
    )
