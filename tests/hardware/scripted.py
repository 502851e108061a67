"""Pseudo-terminals whose far end a test controls byte by byte. Nothing here moves: that is the emulator."""

import os
import select
import threading
import tty

from servotwin_core.robot import Robot

# Bytes 0-39 of a real 12 V STS3215 (robomotic/ElRobotSysId): P 16, D 0, max torque 500, offset 1209.
REAL_STS3215 = bytes.fromhex(
    "03 0A 00 09 03 04 00 00 01 00 00 FF 0F 46 8C 28 F4 01 0C 2C 2F 10 00 00 10 00 01 01 F4 01 01 B9 04 00"
    "14 C8 19 0A C8 C8"
)
# (address, size) in the vendors' tables.
STS3215 = {"model": (3, 2), "mode": (33, 1), "torque": (40, 1), "goal": (42, 2), "position": (56, 2)}
STS3215 |= {"velocity": (58, 2), "voltage": (62, 1), "min": (9, 2), "max": (11, 2), "p": (21, 1)}
XL330 = {"model": (0, 2), "mode": (11, 1), "torque": (64, 1), "goal": (116, 4), "position": (132, 4)}
XL330 |= {"velocity": (128, 4), "voltage": (144, 2), "min": (52, 4), "max": (48, 4), "p": (84, 2)}


def make_robot(servo, on_stop="hold", baud_rate=1_000_000, **changes):
    """Joints `hip` (id 1) and `knee` (id 2); `changes` go to the knee."""
    return Robot.model_validate(
        {
            "name": "leg",
            "supply": {"voltage": 5.0},
            "bus": {"baud_rate": baud_rate},
            "safety": {"on_stop": on_stop},
            "defaults": {"servo": servo, "limits": [-1.0, 1.0], "gains": {"p": 20, "i": 3, "d": 7}},
            "joints": {"hip": {"id": 1}, "knee": {"id": 2, **changes}},
        }
    )


class Line:
    """Calls `respond(bytes)` for whatever arrives, and sends back what it returns."""

    def __init__(self, respond):
        self._respond = respond
        self._far, self._near = os.openpty()
        tty.setraw(self._near)
        self.port = os.ttyname(self._near)
        self._stop = os.eventfd(0)
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def _serve(self):
        while self._far in select.select([self._far, self._stop], [], [])[0]:
            os.write(self._far, self._respond(os.read(self._far, 4096)))

    def unplug(self):
        if self._thread.is_alive():
            os.eventfd_write(self._stop, 1)
            self._thread.join()
            for descriptor in (self._far, self._near, self._stop):
                os.close(descriptor)


class Chain(Line):
    """Servos 1 and 2 as plain memory that answers sync reads and takes sync writes."""

    def __init__(self, servo):
        self.servo = servo
        self._feetech = servo == "sts3215"
        self.table = STS3215 if self._feetech else XL330
        self.memory = {1: bytearray(256), 2: bytearray(256)}
        self.writes = []
        self.read_only = set()
        self.status = {1: 0, 2: 0}
        self.tamper = lambda replies: replies
        self._pending = b""
        for each, memory in self.memory.items():
            if self._feetech:
                memory[:40] = REAL_STS3215
                self.poke(each, (16, 2), 1000)
            else:
                for register, value in [("model", 1200), ("mode", 3), ("max", 4095), ((36, 2), 885)]:
                    self.poke(each, register, value)
            self.poke(each, "position", 2048)
            self.poke(each, "voltage", 50)
        super().__init__(self._receive)

    def poke(self, servo_id, register, value):
        address, size = self.table.get(register, register)
        self.memory[servo_id][address : address + size] = value.to_bytes(size, "little", signed=value < 0)

    def peek(self, servo_id, register):
        address, size = self.table.get(register, register)
        return int.from_bytes(self.memory[servo_id][address : address + size], "little")

    def written(self, register, servo_id):
        address = self.table[register][0]
        return [value for each, at, value in self.writes if (each, at) == (servo_id, address)]

    def _receive(self, data):
        self._pending += data
        head, width = (4, 1) if self._feetech else (7, 2)
        out = b""
        while len(self._pending) >= head:
            end = head + int.from_bytes(self._pending[head - width : head], "little")
            if len(self._pending) < end:
                break
            instruction, body = self._pending[head], self._pending[head + 1 : end - width]
            self._pending = self._pending[end:]
            address, size = (int.from_bytes(body[at : at + width], "little") for at in (0, width))
            out += {0x82: self._read, 0x83: self._write}[instruction](address, size, body[2 * width :])
        return out

    def _read(self, address, size, ids):
        present = [each for each in ids if each in self.memory]
        return b"".join(self.tamper([self._reply(each, address, size) for each in present]))

    def _write(self, address, size, rows):
        for at in range(0, len(rows), size + 1):
            each, value = rows[at], int.from_bytes(rows[at + 1 : at + 1 + size], "little")
            self.writes.append((each, address, value))
            if each in self.memory and address not in self.read_only:
                self.poke(each, (address, size), value)
        return b""

    def _reply(self, servo_id, address, size):
        memory = self.memory[servo_id]
        if not self._feetech:  # Indirect addresses at 168 point the data at 208 elsewhere.
            memory[208:228] = bytes(memory[self.peek(servo_id, (168 + 2 * slot, 2))] for slot in range(20))
        data = bytes([self.status[servo_id]]) + memory[address : address + size]
        if self._feetech:
            body = bytes([servo_id, len(data) + 1]) + data
            return b"\xff\xff" + body + bytes([~sum(body) & 0xFF])
        data = b"\x55" + data.replace(b"\xff\xff\xfd", b"\xff\xff\xfd\xfd")
        packet = b"\xff\xff\xfd\x00" + bytes([servo_id]) + (len(data) + 2).to_bytes(2, "little") + data
        return packet + _crc(packet).to_bytes(2, "little")


def _crc(data):
    crc = 0
    for byte in data:
        crc ^= byte << 8
        for _ in range(8):
            crc = (crc << 1 ^ (0x8005 if crc & 0x8000 else 0)) & 0xFFFF
    return crc
