"""Names the causes of the gap between a log and the simulator. See docs/diagnosis.md."""
