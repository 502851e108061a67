"""What the cable and the adapter do to replies."""

import random
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from servo_emulator._device import Device
from servo_emulator._wire import Answer, Framing
from servo_emulator.faults import Fault

_LATE_PERIODS = 1.5
"""A late reply comes in the middle of the next control cycle, where it could pass for that cycle's."""
_OF_A_REPLY = ("missing", "corrupt", "short", "late")


class Reply(NamedTuple):
    time: float
    """When its last byte reaches the host."""
    data: bytes


class Line:
    """Bytes reach the host in the order in which they were sent, so a late reply holds up the rest."""

    def __init__(self, framing: Framing, period: float, seed: int) -> None:
        self._framing = framing
        self._late_s = _LATE_PERIODS * period
        self._random = random.Random(seed)
        self._last = 0.0
        self.set_faults([])

    def set_faults(self, faults: Sequence[Fault]) -> None:
        self._faults = faults
        self.echoes = any(each.kind == "echo" for each in faults)
        self._latency = max((each.value for each in faults if each.kind == "latency"), default=0.0)
        self._chances = [each for kind in _OF_A_REPLY for each in faults if each.kind == kind]

    def echo(self, time: float, data: bytes) -> list[Reply]:
        """What the host hears of its own bytes."""
        return [self._deliver(time, data)] if self.echoes and data else []

    def collide(self, answers: list[Answer], ids: Mapping[Device, int]) -> list[Answer]:
        """Devices that had one id when the request came answer at once: a single, damaged answer."""
        doubles = [each for each in self._faults if each.kind == "duplicate"]
        taken = list(ids.values())
        if not doubles and len(set(taken)) == len(taken):
            return answers
        merged: dict[int, Answer] = {}
        for answer in answers:
            sender = answer.sender
            shared = taken.count(ids[sender]) > 1 or any(each.concerns(sender.name) for each in doubles)
            merged[ids[sender]] = answer._replace(data=self._corrupt(answer.data)) if shared else answer
        return list(merged.values())

    def carry(self, time: float, answer: Answer) -> list[Reply]:
        """What the host gets of an answer whose last byte left at `time`."""
        struck = {
            each.kind
            for each in self._chances
            if each.concerns(answer.sender.name) and self._random.random() < each.value
        }
        if "missing" in struck:
            return []
        data = self._corrupt(answer.data) if "corrupt" in struck else answer.data
        if "short" in struck:
            data = data[: self._random.randrange(1, len(data))]
        return [self._deliver(time + self._late_s * ("late" in struck), data)]

    def _deliver(self, time: float, data: bytes) -> Reply:
        self._last = max(self._last, time + self._latency)
        return Reply(self._last, data)

    def _corrupt(self, data: bytes) -> bytes:
        """Change one byte, which both checksums always reveal. A changed length could slip past them."""
        header, prefix = self._framing.HEADER, self._framing.PREFIX_SIZE
        places = [len(header), *range(prefix, len(data))] if data.startswith(header) else range(len(data))
        damaged = bytearray(data)
        damaged[self._random.choice(places)] ^= self._random.randrange(1, 256)
        return bytes(damaged)
