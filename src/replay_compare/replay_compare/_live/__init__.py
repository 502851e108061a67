"""The comparison of a robot with its twin while they run, in bounded memory. See docs/twin.md."""
