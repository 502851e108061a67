"""Every recording becomes a `Log`, with no ROS and no simulator. See docs/log-formats.md."""

from replay_compare.formats._destination import refuse_existing
from replay_compare.formats._registry import load, load_pair, renamed, save

__all__ = ["load", "load_pair", "refuse_existing", "renamed", "save"]
