"""Turns any bytes into traffic and faults for a bus. As a script, atheris chooses the bytes by coverage.

PYTHONPATH=tests python -m emulator.fuzzing -max_total_time=60
"""

import functools
import io
import sys

_FAULTS = ("echo", "brownout", "overload", "heat", "voltage", "turns=-2", "inverted", "zero=3", "short")
_FAULTS += ("corrupt", "duplicate", "late", "factory", "imu.silent", "register.mode=1")


@functools.cache
def _bench(family):
    from mujoco_sim_node.plant import Plant

    from .hosts import DynamixelHost, FeetechHost, pendulum

    host = (FeetechHost, DynamixelHost)[family]
    robot = pendulum(host.SERVO, {"imu": {"device": ("topic", "bus")[family], "id": 2}})
    return host, robot, Plant(robot)


def exercise(data):
    """Nothing may raise, replies come in order, and only a fault or an id clash spoils a checksum."""
    from servo_emulator.bus import Bus

    read = io.BytesIO(data).read
    host, robot, plant = _bench(sum(read(1)) % 2)
    plant.reset()
    plant.set_supply(robot.supply.voltage)
    bus = Bus(robot, plant)
    now = last = 0.0
    faulty = False
    while len(step := read(3)) == 3:
        action, first, size = step
        sent = b""
        if action < 192:  # A fuzzer would hardly ever get a checksum right by itself.
            sent = host.frame((1, 2, 254, 254)[action % 4], first, read(size % 32))
        elif action < 224:
            sent = read(size)
        elif action < 240:
            now += first / 250
        elif action < 252:
            bus.inject(_FAULTS[first % len(_FAULTS)])
            faulty = True
        else:
            bus.clear()
        clash = bus.servos[0].id == robot.imu.id
        replies = bus.receive(sent, now)
        for reply in replies:
            assert reply.time >= max(last, now)
            last = reply.time
        if replies and not (faulty or clash) and not replies[0].data.startswith(b"\xff\xff\xfd\x00\xfe"):
            assert all(host.sound(reply.data) for reply in replies)
        now = bus.free_at


if __name__ == "__main__":
    import atheris

    with atheris.instrument_imports(include=["servo_emulator"]):
        import servo_emulator.bus  # noqa: F401

    atheris.Setup(sys.argv, exercise)
    atheris.Fuzz()
