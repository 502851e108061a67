"""MuJoCo with a model of the servos: the simulated backend and the twin."""
