"""Topic names. They are relative, so that a namespace moves them all."""

COMMANDS = "joint_commands"
APPLIED = "joint_commands_applied"
STATES = "joint_states"
IMU = "imu"
CMD_VEL = "cmd_vel"
DIAGNOSTICS = "diagnostics"
RUN_INFO = "run_info"
CLOCK = "/clock"

TWIN = "twin/"
"""Prefix of the simulated twin's topics in a `both` run."""
