"""Both vendors' SDKs, as clients of the pseudo-terminal."""

import time
from contextlib import contextmanager

import dynamixel_sdk as dxl
import pytest
import scservo_sdk as scs

from servo_emulator.server import Emulator

from .hosts import DynamixelHost, arm, eventually, pendulum

OK = (0, 0)


@pytest.fixture(autouse=True)
def _patient_sdks(monkeypatch):
    """A loaded machine is slower than the USB adapter that their timeouts allow for."""
    monkeypatch.setattr(dxl.port_handler, "LATENCY_TIMER", 5000)
    monkeypatch.setattr(scs.port_handler, "LATENCY_TIMER", 5000)


@contextmanager
def connected(sdk, robot):
    with Emulator(robot) as emulator:
        port = sdk.PortHandler(emulator.port)
        assert port.openPort()
        try:
            yield port
        finally:
            port.closePort()


def test_feetech_sdk_moves_a_servo():
    with connected(scs, pendulum("sts3215")) as port:
        servo = scs.sms_sts(port)
        assert servo.ping(1) == (777, *OK)
        assert servo.ReadPos(1) == (2048, *OK)
        assert servo.WritePosEx(1, 1748, 600, 0) == OK
        eventually(lambda: abs(servo.ReadPos(1)[0] - 1748) < 40)
        assert servo.WheelMode(1) == OK
        assert servo.WriteSpec(1, -300, 0) == OK
        eventually(lambda: -400 < servo.ReadSpeed(1)[0] < -200)


def test_feetech_sdk_group_calls():
    ticks = {3: 2000, 1: 2100, 9: 1900}
    with connected(scs, arm("sts3215", ticks)) as port:
        servos = scs.sms_sts(port)

        def sync_read(address):
            group = scs.GroupSyncRead(servos, address, 2)
            assert all(map(group.addParam, ticks))
            assert group.txRxPacket() == 0
            return {servo_id: group.getData(servo_id, address, 2) for servo_id in ticks}

        assert sync_read(56) == ticks
        for servo_id, tick in ticks.items():
            servos.SyncWritePosEx(servo_id, tick + 10, 0, 0)
        assert servos.groupSyncWrite.txPacket() == 0
        assert servos.RegWritePosEx(9, 1950, 0, 0) == OK
        assert sync_read(42) == {3: 2010, 1: 2110, 9: 1910}
        assert servos.RegAction() == 0
        assert sync_read(42) == {3: 2010, 1: 2110, 9: 1950}


def test_dynamixel_sdk_moves_a_servo():
    sdk = dxl.PacketHandler(2.0)
    with connected(dxl, pendulum("xl330")) as port:
        assert sdk.ping(port, 1) == (1200, *OK)
        assert sdk.clearMultiTurn(port, 1) == OK
        assert sdk.write1ByteTxRx(port, 1, 64, 1) == OK
        result, error = sdk.write1ByteTxRx(port, 1, 9, 5)
        assert (result, error) == (0, dxl.protocol2_packet_handler.ERRNUM_ACCESS)
        assert sdk.write4ByteTxRx(port, 1, 116, 2348) == OK
        eventually(lambda: abs(sdk.read4ByteTxRx(port, 1, 132)[0] - 2348) < 60)
        assert sdk.reboot(port, 1) == OK


@pytest.mark.parametrize("fast", [False, True])
def test_dynamixel_sdk_group_calls(fast):
    sdk = dxl.PacketHandler(2.0)
    ticks = {3: 2000, 1: 2100, 9: 1900}
    with connected(dxl, arm("xl330", ticks)) as port:
        sync = dxl.GroupSyncRead(port, sdk, 124, 12)
        assert all(map(sync.addParam, ticks))
        assert (sync.fastSyncRead() if fast else sync.txRxPacket()) == 0
        assert {servo_id: sync.getData(servo_id, 132, 4) for servo_id in ticks} == ticks

        gains = dxl.GroupSyncWrite(port, sdk, 84, 2)
        gains.addParam(3, [0x20, 0x03])
        assert gains.txPacket() == 0
        mixed = dxl.GroupBulkWrite(port, sdk)
        mixed.addParam(1, 65, 1, [1])
        mixed.addParam(9, 112, 4, [77, 0, 0, 0])
        assert mixed.txPacket() == 0

        bulk = dxl.GroupBulkRead(port, sdk)
        spans = [(9, 112, 4), (3, 84, 2), (1, 65, 1)]
        assert all(bulk.addParam(*span) for span in spans)
        assert (bulk.fastBulkRead() if fast else bulk.txRxPacket()) == 0
        assert [bulk.getData(*span) for span in spans] == [77, 800, 1]


def test_dynamixel_sdk_agrees_on_stuffing_in_both_directions():
    """The SDK's `txPacket` throws away what its `addStuffing` returns, so the request is sent by hand."""
    sdk = dxl.PacketHandler(2.0)
    awkward = [0xFF, 0xFF, 0xFD, 0x00, 0xFF, 0xFF, 0xFF, 0xFD, 0xFD, 0x01]
    with connected(dxl, pendulum("xl330")) as port:
        stuffed = sdk.addStuffing(list(DynamixelHost.packet(254, 3, bytes([208, 0, *awkward]))))[8:-2]
        assert len(stuffed) == 2 + len(awkward) + 2
        port.writePort(DynamixelHost.packet(254, 3, bytes(stuffed)))
        assert [sdk.read1ByteTxRx(port, 1, 208 + at)[0] for at in range(len(awkward))] == awkward
        assert sdk.readTxRx(port, 1, 208, len(awkward)) == (awkward, *OK)


def test_a_servo_follows_its_baud_register_and_the_client_reopens_the_port():
    sdk = dxl.PacketHandler(2.0)
    with connected(dxl, pendulum("xl330")) as port:
        assert sdk.write1ByteTxRx(port, 1, 8, 1) == OK
        assert port.setBaudRate(57600)
        start = time.monotonic()
        _, *result = sdk.readTxRx(port, 1, 0, 147)
        assert tuple(result) == OK
        assert time.monotonic() - start > (14 + 11 + 147) * 10 / 57600
