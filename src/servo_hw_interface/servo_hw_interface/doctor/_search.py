"""Who is on the bus: at the robot file's ids and baud rate, and elsewhere if one is missing."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from servo_hw_interface._bus import BusError
from servo_hw_interface._registers import Values
from servo_hw_interface._servos import Servos
from servo_hw_interface.bench import PATIENT_S, Person, connect
from servotwin_core.robot import Robot

FACTORY_ID = 1
_IDS = range(253)  # an STS3215 also takes 253
_HASTY_S = 0.02
"""Just above an FTDI adapter's latency timer."""
_TRIES = 6
_SILENT_TRIES = 3


class Stray(NamedTuple):
    """A servo where the robot file expects none."""

    id: int
    baud_rate: int
    model: int | None
    """None if its replies are garbled."""


@dataclass(slots=True)
class Census:
    """Every joint's id is in one of the first four."""

    registers: dict[int, Values] = field(default_factory=dict)
    other_models: dict[int, int] = field(default_factory=dict)
    garbled: dict[int, str] = field(default_factory=dict)
    silent: list[int] = field(default_factory=list)
    statuses: dict[int, int] = field(default_factory=dict)
    strays: list[Stray] = field(default_factory=list)


def take_census(robot: Robot, port: str, person: Person, one_expected: bool = False) -> Census:
    """With `one_expected`, the slow search of every id is spared once a servo has been found."""
    census = Census()
    with connect(robot, port) as servos:
        for servo_id in servos.ids:
            _call(servos, servo_id, census)
    if census.silent:
        person.tell(f"No reply from {', '.join(map(servos.label, census.silent))}. Searching the bus...")
        census.strays = _search(servos, port, census, one_expected)
    return census


def recount(robot: Robot, port: str, census: Census) -> None:
    """Read again the servos that answered."""
    with connect(robot, port) as servos:
        for servo_id in list(census.registers):
            del census.registers[servo_id]
            _call(servos, servo_id, census)


def read_patiently(servos: Servos, servo_id: int) -> tuple[Values, int]:
    """Every register and the status. Raises the most telling BusError if a block never arrives."""
    values: Values = {}
    for block in servos.family.blocks:
        errors: list[BusError] = []
        while True:
            try:
                reply = servos.bus.read([servo_id], block)[0]
                break
            except BusError as error:
                errors.append(error)
            heard = [each for each in errors if not _is_silence(each)]
            if len(errors) >= (_TRIES if heard or values else _SILENT_TRIES):
                raise (heard or errors)[-1]
        values |= reply.values
    return values, reply.status


def _call(servos: Servos, servo_id: int, census: Census) -> None:
    try:
        values, status = read_patiently(servos, servo_id)
    except BusError as error:
        if error.servo_id is None:
            raise
        if _is_silence(error):
            census.silent.append(servo_id)
        # Another model may refuse to be read as far as ours.
        elif (model := _model(servos, servo_id)) is not None and model not in servos.family.models:
            census.other_models[servo_id] = model
        else:
            census.garbled[servo_id] = str(error)
        return
    if values["model"] in servos.family.models:
        census.registers[servo_id], census.statuses[servo_id] = values, status
    else:
        census.other_models[servo_id] = values["model"]


def _search(closed: Servos, port: str, census: Census, one_expected: bool) -> list[Stray]:
    """The likely places first, and no further than it takes to account for every missing servo."""
    robot, own_rate = closed.robot, closed.robot.bus.baud_rate
    missing = census.silent
    taken = {*closed.ids, *([robot.imu.id] if robot.imu else [])}
    strays: list[Stray] = []

    def look(rate: int, ids: Iterable[int]) -> None:
        with connect(robot, port, rate) as servos:
            for servo_id in sorted(ids):
                if len(strays) < len(missing) and _anyone_at(servos, servo_id):
                    strays.append(Stray(servo_id, rate, _model(servos, servo_id)))

    look(own_rate, {FACTORY_ID} - taken)
    for rate in sorted(set(closed.family.baud_rates) - {own_rate}, reverse=True):
        look(rate, {FACTORY_ID, *missing})
    # A garbled id is where a missing servo will be.
    if not (census.garbled or (one_expected and (strays or census.registers))):
        look(own_rate, set(_IDS) - taken - {FACTORY_ID})
    return strays


def _anyone_at(servos: Servos, servo_id: int) -> bool:
    """A hasty call, and a patient one if anything was heard: that may have been another's late reply."""
    for timeout_s in (_HASTY_S, PATIENT_S):
        servos.bus.set_timeout(timeout_s)
        try:
            servos.bus.read([servo_id], servos.block("model"))
        except BusError as error:
            if _is_silence(error):
                return False
    return True


def _model(servos: Servos, servo_id: int) -> int | None:
    for _ in range(_SILENT_TRIES):
        try:
            return servos.bus.read([servo_id], servos.block("model"))[0].values["model"]
        except BusError:
            continue
    return None


def _is_silence(error: BusError) -> bool:
    return str(error).startswith("no reply")
