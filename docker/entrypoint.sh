#!/bin/bash
# Runs a command with ROS 2 and the servotwin workspace sourced.
set -e
# shellcheck source=/dev/null
source /opt/servotwin/install/setup.bash
exec "$@"
