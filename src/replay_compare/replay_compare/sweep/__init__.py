"""Where a walking policy breaks: the closed loop under many conditions. See docs/sweep.md."""

from replay_compare.sweep._episode import Episode, Experiment
from replay_compare.sweep._factors import FACTORS, Condition
from replay_compare.sweep._figures import Figures, Row
from replay_compare.sweep._margin import Margin
from replay_compare.sweep._plan import Plan, parse_plan
from replay_compare.sweep._sweep import Sweep, sweep
from replay_compare.sweep._table import print_sweep, progress_bar

__all__ = [
    "FACTORS",
    "Condition",
    "Episode",
    "Experiment",
    "Figures",
    "Margin",
    "Plan",
    "Row",
    "Sweep",
    "parse_plan",
    "print_sweep",
    "progress_bar",
    "sweep",
]
