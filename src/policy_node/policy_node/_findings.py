"""What laying the robot file over an ONNX file's metadata brings to light."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Findings:
    """Each is a text for the user."""

    conflicts: list[str] = field(default_factory=list)
    """Terms or joints on which the two disagree."""
    stand_ins: list[str] = field(default_factory=list)
    """Terms of the metadata that are fed something else, as in `gyro for base_lin_vel`."""
    remarks: list[str] = field(default_factory=list)
    """Any other disagreement, and what had to be assumed."""
