"""Which ROS 2 this process has, and the settings that keep it on this machine. Imports no ROS."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from servotwin_core.errors import InputError

Network = Literal["loopback", "lan"]

_NETWORK = "SERVOTWIN_NETWORK"
_PROFILES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
_LOOPBACK, _LAN = (Path(__file__).with_name(name) for name in ("loopback.xml", "lan.xml"))


def has_ros() -> bool:
    """Whether rclpy is installed. It is not imported."""
    return find_spec("rclpy") is not None


def require_ros() -> None:
    """Refuse to start nodes with no ROS 2, or with two."""
    if not has_ros():
        raise InputError(
            'this needs ROS 2: source a Jazzy install or, on x86-64 Linux, run `pip install ".[ros]"` in a '
            "clone of servotwin. Commands that only read logs work without it."
        )
    prefixes = os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)
    sourced = [prefix for prefix in prefixes if prefix and Path(prefix, "lib", "librcl.so").exists()]
    if sourced and find_spec("ros_wheels_bootstrapper"):
        raise InputError(
            f"ROS 2 is sourced from {sourced[0]} and the rclpy wheels are installed too; together they load "
            "each other's libraries at random. Use a shell without that ROS 2, "
            "or an environment without the wheels."
        )


def network_environment(network: Network | None = None) -> dict[str, str]:
    """Variables for a process on this network: by default the one that SERVOTWIN_NETWORK names."""
    if (network or os.environ.get(_NETWORK)) != "lan":
        return {**loopback_environment(), _NETWORK: "loopback"}
    own = [file for name in _PROFILES if (file := os.environ.get(name)) and Path(file).name != _LOOPBACK.name]
    return {
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET",
        "ROS_LOCALHOST_ONLY": "",
        **dict.fromkeys(_PROFILES, own[0] if own else str(_LAN)),
        _NETWORK: "lan",
    }


def loopback_environment() -> dict[str, str]:
    """Variables with which DDS stays on this machine."""
    if "fastrtps" not in (os.environ.get("RMW_IMPLEMENTATION") or "fastrtps"):
        return {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_STATIC_PEERS": ""}
    # LOCALHOST would send nothing away, but still listen on every interface.
    return {
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
        "ROS_LOCALHOST_ONLY": "",
        "ROS_DISCOVERY_SERVER": "",
        "ROS_STATIC_PEERS": "",
        "SKIP_DEFAULT_XML_FILE": "1",  # A profile in the working folder would otherwise win.
        **dict.fromkeys(_PROFILES, str(_LOOPBACK)),
    }
