"""The command line, the Python API, the launch file and the built-in robots."""
