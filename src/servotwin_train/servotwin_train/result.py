"""What `adapt` returns. It needs no PyTorch."""

from dataclasses import asdict, dataclass
from typing import Any

from servotwin_core.units import Twist
from servotwin_train.cures import Cure
from servotwin_train.examination import LEAST_SPEED, Examination

_MOST_CREEP = 0.25
"""Of the first command: how fast a robot may move while it is asked to stand."""
_MOST_VEER_RAD_S = 0.5
"""Beyond the turn that is asked, going forward or standing."""


@dataclass(frozen=True, kw_only=True)
class Adaptation:
    """A policy before and after training, on runs that neither training nor the choice of checkpoint saw."""

    robot: str
    policy: str
    out: str
    commands: dict[str, Twist]
    optional: tuple[str, ...]
    """The commands that the policy did not follow even in the robot file's own simulator."""
    cures: tuple[Cure, ...]
    methods: tuple[str, ...]
    """Of `distillation`, `reshaping` and `ppo`, those that led to the result. Empty if nothing helped."""
    steps: int
    """Control periods that were trained on."""
    cpu_s: float
    delay_ms: float
    """Of the fitted robot."""
    before: Examination
    after: Examination
    seed: int
    interrupted: bool
    warnings: tuple[str, ...]

    @property
    def failures(self) -> list[str]:
        """In words, each way in which the new policy does not walk."""
        found = []
        forward = float(sum(each**2 for each in next(iter(self.commands.values()))[:2]) ** 0.5)
        for place, name in enumerate(self.commands):
            row = self.after.rows[name]
            speed, turn = (row.figures.speed_m_s, row.figures.wz_rad_s) if row.figures else (0.0, 0.0)
            if row.falls or row.diverged:
                found.append(f"{name}: it falls in {row.falls + row.diverged} of {row.runs} runs")
            elif not place and speed < LEAST_SPEED * forward:
                found.append(f"{name}: it makes only {speed:z.2f} m/s of {forward:.2f}")
            elif name == "stand" and speed > _MOST_CREEP * forward:
                found.append(f"{name}: it moves at {speed:.2f} m/s")
            elif name in ("forward", "stand") and abs(turn - self.commands[name][2]) > _MOST_VEER_RAD_S:
                found.append(f"{name}: it turns at {turn:.2f} rad/s")
            elif row.stalls and name not in self.optional:
                found.append(f"{name}: it hardly moves")
        return found

    @property
    def walks(self) -> bool:
        """Whether it never fell on the fitted robot, and did as it was asked."""
        return not self.failures

    def to_json(self) -> dict[str, Any]:
        """The document that docs/adapt.md describes."""
        plain = (
            "robot policy out walks failures commands methods steps cpu_s delay_ms seed interrupted warnings"
        )
        return {
            "format_version": 1,
            "simulated": True,
            **{name: getattr(self, name) for name in plain.split()},
            "cures": [asdict(each) for each in self.cures],
            "before": self.before.to_json(),
            "after": self.after.to_json(),
        }
