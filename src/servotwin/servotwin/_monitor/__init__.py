"""`servotwin monitor`: a live view of a run. See docs/monitor.md."""
