"""Simulated logs whose true parameters are known, for the fit's tests and benchmark."""

import numpy as np

from mujoco_sim_node.params import load_params
from mujoco_sim_node.plant import Plant
from servotwin_core.log import Log, Series
from servotwin_core.robot import load_robot

PACE = ("armature", "friction_viscous", "friction_base", "encoder_bias", "delay")

_LEG = """
<body pos="{x} {y} 1"><joint name="{leg}_roll" axis="1 0 0"/>
  <geom type="capsule" fromto="0 0 0 0 0 -0.04" size="0.015" mass="0.08"/>
  <body pos="0 0 -0.04"><joint name="{leg}_hip" axis="0 1 0"/>
    <geom type="capsule" fromto="0 0 0 0 0 -0.12" size="0.015" mass="0.12"/>
    <body pos="0 0 -0.12"><joint name="{leg}_knee" axis="0 1 0"/>
      <geom type="capsule" fromto="0 0 0 0 0 -0.14" size="0.012" mass="0.05"/>
      <geom pos="0 0 -0.14" size="0.02" mass="0.2"/>
</body></body></body>"""


def hung_quadruped(folder, legs=4):
    """Legs of three STS3215 each, with a weight at the foot."""
    bodies = "".join(_LEG.format(leg=f"leg{n}", x=0.3 * (n // 2), y=0.2 * (n % 2)) for n in range(legs))
    (folder / "legs.xml").write_text(
        f'<mujoco><default><geom contype="0" conaffinity="0"/></default>'
        f"<worldbody>{bodies}</worldbody></mujoco>"
    )
    names = [f"leg{n}_{part}" for n in range(legs) for part in ("roll", "hip", "knee")]
    joints = "".join(f"  {name}: {{id: {index + 1}}}\n" for index, name in enumerate(names))
    (folder / "legs.yaml").write_text(
        "name: legs\nmodel: legs.xml\nsupply: {voltage: 7.4}\n"
        f"defaults: {{servo: sts3215, gains: {{p: 16}}, limits: [-2, 2]}}\njoints:\n{joints}"
    )
    return load_robot(folder / "legs.yaml")


def pace_truth(robot, seed):
    """PACE's 4n + 1 parameters, drawn at random round the defaults."""
    random = np.random.default_rng(seed)
    overrides = {"delay": random.uniform(0.005, 0.04)}
    for joint, servo in load_params(robot).items():
        for name in ("armature", "friction_viscous", "friction_base"):
            overrides[f"{joint}.{name}"] = getattr(servo, name) * 2 ** random.uniform(-0.7, 1)
        overrides[f"{joint}.encoder_bias"] = random.choice([-1, 1]) * random.uniform(0.04, 0.1)
    return load_params(robot, overrides=overrides)


def chirp_log(robot, params, seconds, amplitude=0.7):
    """From 0.1 to 5 Hz, narrowing as it quickens, at 50 Hz. Each joint has its own phase."""
    time = np.arange(0, seconds, 0.02)
    frequency = 0.1 * 50 ** (time / seconds)
    phase = 2 * np.pi * np.cumsum(frequency)[:, None] * 0.02 + 2.0 * np.arange(len(robot.joints))
    size = amplitude * np.minimum(1, 0.9 / frequency) * np.minimum(1, time)
    return simulated_log(robot, params, time, robot.home + size[:, None] * np.sin(phase))


def steps_log(robot, params, seconds, seed=0):
    time = np.arange(0, seconds, 0.02)
    levels = np.random.default_rng(seed).uniform(-0.6, 0.6, (len(time), len(robot.joints)))
    return simulated_log(robot, params, time, robot.home + levels[(time / 0.6).astype(int)])


def simulated_log(robot, params, time, targets, start=None):
    positions, _ = Plant(robot, params).rollout(
        Series(time, targets), time, robot.home if start is None else start
    )
    return Log(
        source="simulated",
        joints=robot.names,
        targets=Series(time, targets),
        positions=Series(time, positions),
    )
