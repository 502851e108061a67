"""Takes servo parameters back to training: BAM's files, an MJCF and ranges for mjlab. See docs/export.md."""

from replay_compare.export._export import export
from replay_compare.export._result import Export
from replay_compare.export._source import read_source
from replay_compare.export._table import print_export

__all__ = ["Export", "export", "print_export", "read_source"]
