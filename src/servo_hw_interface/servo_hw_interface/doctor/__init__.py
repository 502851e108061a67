"""Finds set-up mistakes before anything moves. See docs/setup.md."""
