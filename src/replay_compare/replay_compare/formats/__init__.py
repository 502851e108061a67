"""Every recording becomes a `Log`, with no ROS and no simulator. See docs/log-formats.md."""

from replay_compare.formats._angles import require_radians
from replay_compare.formats._destination import refuse_existing, staged
from replay_compare.formats._registry import load, load_pair, not_kept, renamed, save
from replay_compare.formats._series import held, side_by_side

__all__ = [
    "held",
    "load",
    "load_pair",
    "not_kept",
    "refuse_existing",
    "renamed",
    "require_radians",
    "save",
    "side_by_side",
    "staged",
]
