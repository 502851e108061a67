"""How `compare` and `replay` end: with the table, and the check if limits were given."""

from typing import TYPE_CHECKING

from typer import Exit

from replay_compare.thresholds import Thresholds

if TYPE_CHECKING:
    from rich.console import Console

    from replay_compare.comparison import Comparison
    from replay_compare.output import Output


def report_gap(kind: str, result: "Comparison", thresholds: Thresholds, output: "Output") -> None:
    from replay_compare.table import print_comparison, print_verdict

    verdict = thresholds.check(result)

    def show(console: "Console") -> None:
        print_comparison(result, console)
        if verdict.limits:
            print_verdict(verdict, console)

    check = {"check": verdict.to_json()} if verdict.limits else {}
    output.emit(kind, result.to_json() | check, show, result)
    if not verdict.passed:
        raise Exit(1)
