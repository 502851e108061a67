"""What mjlab's exporter writes into an ONNX file: strings, with lists joined by commas."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from servotwin_core.errors import InputError
from servotwin_core.policy_spec import TermSpec
from servotwin_core.schema import validate

_NEUTRAL = {
    "observation_terms_scale": {1.0},
    "observation_terms_clip": {-math.inf, math.inf},
    "observation_terms_history_length": {0.0, 1.0},
    "observation_history_lengths": {0.0, 1.0},
}
"""Keys that change the observation, and the values with which they do not."""


@dataclass(frozen=True)
class Metadata:
    """A key that is absent gives an empty result."""

    path: Path
    entries: Mapping[str, str]

    def joints(self) -> tuple[str, ...]:
        return self._items("joint_names")

    def default_pose(self) -> dict[str, float]:
        joints, angles = self.joints(), self._numbers("default_joint_pos")
        if angles and len(angles) != len(joints):
            raise InputError(
                f"{self.path}: metadata has {len(angles)} default_joint_pos for {len(joints)} joint_names"
            )
        return dict(zip(joints, angles, strict=False))

    def action_scale(self) -> tuple[float, ...]:
        return self._numbers("action_scale")

    def observation(self) -> tuple[TermSpec, ...]:
        names = self._items("observation_names")
        try:
            return tuple(self._term(name) for name in names)
        except InputError as error:
            raise InputError(
                f"{error}\nThe file's terms are {', '.join(names)}. "
                "`policy.observation` in the robot file replaces them."
            ) from None

    def require_plain_terms(self) -> None:
        """Refuse a file that was trained on scaled, clipped or stacked terms: it would be misfed."""
        for key, neutral in _NEUTRAL.items():
            if not neutral.issuperset(self._numbers(key, finite=False)):
                raise InputError(
                    f"{self.path}: metadata {key} is {self.entries[key]!r}; "
                    "terms with a scale, clip or history are not supported"
                )

    def _term(self, name: str) -> TermSpec:
        # `phase_period_s` is our own key: mjlab does not record the period.
        own = {"period_s": self.entries.get("phase_period_s")} if name == "phase" else {}
        return validate(TermSpec, {"term": name, **own}, f"{self.path}: metadata observation_names")

    def _items(self, key: str) -> tuple[str, ...]:
        text = self.entries.get(key, "").strip()
        return tuple(item.strip() for item in re.split("[,;]", text)) if text else ()

    def _numbers(self, key: str, finite: bool = True) -> tuple[float, ...]:
        try:
            numbers = tuple(float(item) for item in self._items(key))
            if not finite or all(map(math.isfinite, numbers)):
                return numbers
        except ValueError:
            pass
        raise InputError(
            f"{self.path}: metadata {key}: expected numbers joined by commas, got {self.entries[key]!r:.80}"
        )
