"""The robot file, Log, topic names, safety gate and what both backend nodes share."""

__version__ = "0.1.0"
