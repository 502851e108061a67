"""Records, reads, replays and compares logs."""
