"""Arrays in, figures out: alignment, delay and spectrum. Nothing here knows a file."""
