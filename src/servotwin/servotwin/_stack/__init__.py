"""Which processes make up a run, and how to start and stop them."""
