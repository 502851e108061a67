"""Identifies the servo model from encoder logs. See docs/fitting.md."""

from replay_compare.fit._choices import parse_bounds
from replay_compare.fit._fit import Progress, fit
from replay_compare.fit._result import Estimate, Fit, Score, check_destination, load_fit, save_fit
from replay_compare.fit._table import print_fit, progress_bar

__all__ = [
    "Estimate",
    "Fit",
    "Progress",
    "Score",
    "check_destination",
    "fit",
    "load_fit",
    "parse_bounds",
    "print_fit",
    "progress_bar",
    "save_fit",
]
