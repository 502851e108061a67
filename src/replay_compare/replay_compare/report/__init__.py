"""The HTML report: one page that works offline. See docs/report.md."""

from replay_compare.report._render import render

__all__ = ["render"]
