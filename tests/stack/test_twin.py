import numpy as np

from mujoco_sim_node.plant import Plant
from mujoco_sim_node.twin import Twin
from support import builtin


def follow(target_lag):
    """The twin's positions when each target reaches it `target_lag` states late."""
    twin, positions = Twin(Plant(builtin("pendulum_xl330"))), []
    for k in range(100 + target_lag):
        if k < 100:
            twin.state(5000 + k * 0.02, np.array([0.2 if k == 0 else -1.0]))
        if (sent := k - target_lag) >= 0:
            twin.target(5000.003 + sent * 0.02, np.array([0.2 + 0.3 * np.sin(sent / 8)]))
        positions += [reading.position[0] for reading in twin.readings()]
    return positions + [reading.position[0] for reading in twin.readings(finish=True)]


def test_the_twin_starts_at_the_robots_pose_and_does_not_care_when_messages_arrive():
    prompt = follow(0)
    assert len(prompt) == 100
    assert abs(prompt[0] - 0.2) < 0.002
    assert max(prompt) > 0.4
    assert follow(8) == prompt
