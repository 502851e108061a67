"""The `policy` section of the robot file: what a network reads, and what its output means."""

from servotwin_core.schema import Section


class PolicySpec(Section):
    """Whatever is left out here comes from the ONNX file's metadata."""
