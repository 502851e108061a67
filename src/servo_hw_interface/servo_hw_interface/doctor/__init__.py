"""Finds set-up mistakes before anything moves. See docs/setup.md."""

from servo_hw_interface.doctor._report import Change, Finding, Report, ServoState, SettingRow, Timing
from servo_hw_interface.doctor._settings import Simulated
from servo_hw_interface.doctor._table import print_report
from servo_hw_interface.doctor._visit import visit

__all__ = [
    "Change",
    "Finding",
    "Report",
    "ServoState",
    "SettingRow",
    "Simulated",
    "Timing",
    "print_report",
    "visit",
]
