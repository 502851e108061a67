"""Identifies the servo model from encoder logs. See docs/fitting.md."""

from replay_compare.fit._choices import parse_bounds
from replay_compare.fit._file import check_destination, load_fit, save_fit
from replay_compare.fit._fit import fit
from replay_compare.fit._parameters import parameter_unit
from replay_compare.fit._progress import Progress, progress_bar
from replay_compare.fit._result import Estimate, Fit, Score
from replay_compare.fit._table import print_fit

__all__ = [
    "Estimate",
    "Fit",
    "Progress",
    "Score",
    "check_destination",
    "fit",
    "load_fit",
    "parameter_unit",
    "parse_bounds",
    "print_fit",
    "progress_bar",
    "save_fit",
]
