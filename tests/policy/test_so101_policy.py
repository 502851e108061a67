import runpy
from types import SimpleNamespace

import numpy as np
import pytest

from mujoco_sim_node.params import load_params
from mujoco_sim_node.plant import Plant
from policy_node.motions import MOTIONS, make_motion
from policy_node.onnx_policy import OnnxPolicy
from servotwin_core.backend import Reading
from support import ROOT, builtin

ARM = builtin("so101")
FILE = ROOT / "config" / "policies" / "so101_reach.onnx"
CYCLE = 80  # Steps: 1.6 s at 50 Hz.
STILL = np.zeros(3)


def run(controller, cycles, **overrides):
    """The measured positions, and the least height of the fingertip above the table."""
    plant = Plant(ARM, load_params(ARM, overrides=overrides))
    plant.reset(controller.start_pose)
    positions, heights = [], []
    for t in np.arange(cycles * CYCLE) * ARM.period:
        plant.advance_to(t)
        reading = plant.sense()
        plant.command(controller.step(t, reading, STILL))
        positions.append(reading.position)
        heights.append(plant.data.site("fingertip").xpos[2])
    return np.array(positions), min(heights)


def test_the_committed_file_is_what_the_script_makes():
    script = runpy.run_path(str(ROOT / "scripts" / "make_so101_policy.py"))
    assert script["build"]().SerializeToString() == FILE.read_bytes()


def test_each_target_pushes_back_on_its_own_joints_error_but_only_so_far():
    policy = OnnxPolicy(FILE, ARM)

    def targets(error):
        return policy.step(0.0, Reading(0.0, ARM.home + error, np.zeros(6), 12.0), STILL)

    response = np.array([targets(0.01 * each) - targets(0) for each in np.eye(6)]) / 0.01
    assert response == pytest.approx(-0.1 * np.eye(6), abs=0.01)
    assert targets(0) == pytest.approx(ARM.home, abs=0.01)
    assert targets(-3) == pytest.approx(ARM.home + 0.03, abs=1e-4)


@pytest.mark.parametrize("faults", [{}, {"delay": 0.1}, {"delay": 0.1, "friction_base": 0.2}], ids=str)
def test_the_arm_settles_into_one_cycle_that_moves_every_joint_clear_of_the_table(faults):
    positions, height = run(OnnxPolicy(FILE, ARM), 4, **faults)
    before, last = positions[-2 * CYCLE : -CYCLE], positions[-CYCLE:]
    assert np.all((np.ptp(last, axis=0) > 0.2) & (np.ptp(last, axis=0) < 0.5))
    assert np.abs(last - before).max() < 0.005
    assert height > 0.1


def test_feedback_hides_little_of_an_added_delay():
    prompt, late = (run(OnnxPolicy(FILE, ARM), 3, delay=delay)[0][-CYCLE:] for delay in (0.01, 0.045))
    lag = np.angle(np.fft.rfft(prompt, axis=0)[1] / np.fft.rfft(late, axis=0)[1]) / (2 * np.pi) * 1.6
    assert lag == pytest.approx(0.035, abs=0.005)


@pytest.mark.parametrize("name", MOTIONS)
def test_default_motions_keep_the_arm_clear_of_the_table_whatever_the_seed(name):
    motion = make_motion(name, ARM, duration=None)
    reach = np.abs([motion.step(t, None, STILL) - ARM.home for t in np.arange(0, 20, 0.02)]).max()
    # Positive angles tip the three pitch joints down, so the worst is a step to all of them at once.
    lowest = SimpleNamespace(start_pose=ARM.home, step=lambda *_: ARM.home + reach)
    assert 0.03 < run(lowest, 1)[1] < 0.1
