"""STS3215 servos' registers on a pseudo-terminal, in Feetech's serial protocol.

A packet is 0xFF 0xFF, an ID, a length, an instruction, its parameters and a checksum. A reply has
an error byte in the instruction's place.
"""

import os
import select
import threading
import tty
from collections.abc import Callable, Mapping, Sequence

import numpy as np

_HEADER, _BROADCAST = b"\xff\xff", 0xFE
_PING, _READ, _WRITE, _SYNC_READ, _SYNC_WRITE = 0x01, 0x02, 0x03, 0x82, 0x83
_STS3215 = 777
# Each register's address, its size in bytes, and the bit that holds its sign, if any does.
_REGISTERS = {
    "model_number": (3, 2, None),
    "id": (5, 1, None),
    "range_min": (9, 2, None),
    "range_max": (11, 2, None),
    "max_torque_limit": (16, 2, None),
    "p_coefficient": (21, 1, None),
    "homing_offset": (31, 2, 11),
    "operating_mode": (33, 1, None),
    "protective_torque": (34, 1, None),
    "protection_time": (35, 1, None),
    "overload_torque": (36, 1, None),
    "torque_enable": (40, 1, None),
    "goal_position": (42, 2, 15),
    "torque_limit": (48, 2, None),
    "present_position": (56, 2, 15),
    "temperature": (63, 1, None),
    "status": (65, 1, None),
}
_FROM_THE_FACTORY = {
    "model_number": _STS3215,
    "max_torque_limit": 1000,
    "p_coefficient": 32,
    "protective_torque": 20,
    "protection_time": 200,
    "overload_torque": 80,
    "temperature": 30,
}
OVERLOAD_BIT, HEAT_BIT = 32, 4


class ServoBus:
    """Answers on `port` from a thread. It only keeps registers: its owner moves the joints.

    Args:
        motors: Each servo's entry in LeRobot's calibration file, in the order of the joints.

    Attributes:
        port: The path to open as a serial port.
        silent: While it is set, the servos hear and say nothing, as with a loose cable.
        corrupts: Tells, from the number of replies so far, whether to damage the next.
        goals_written: For each servo, how many targets it has been sent.
        writes: How many packets have written to a servo.
        releases: How many times a servo's torque has gone from on to off.
    """

    def __init__(self, motors: Sequence[Mapping[str, int]]) -> None:
        self._memory = {motor["id"]: bytearray(256) for motor in motors}
        self._lock, self._received = threading.RLock(), bytearray()
        self.silent, self.writes, self.releases = False, 0, 0
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        self.port, self._open = os.ttyname(self._slave), True
        self.corrupts: Callable[[int], bool] = lambda replies: False
        self.replies, self.goals_written = 0, dict.fromkeys(self._memory, 0)
        for name, value in _FROM_THE_FACTORY.items():
            self.set(name, [value] * len(motors))
        self.power_on()
        for name in ("id", "range_min", "range_max", "homing_offset"):
            self.set(name, [motor[name] for motor in motors])
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def power_on(self) -> None:
        """Clear what a servo forgets without power."""
        for name in ("torque_enable", "goal_position", "status"):
            self.set(name, [0] * len(self._memory))
        self.set("torque_limit", self.get("max_torque_limit"))

    def get(self, register: str) -> np.ndarray:
        """Give every servo's value, after all that has been sent so far."""
        address, size, sign_bit = _REGISTERS[register]
        with self._lock:
            self._receive()
            cells = [memory[address : address + size] for memory in self._memory.values()]
        values = np.array([int.from_bytes(cell, "little") for cell in cells])
        if sign_bit is None:
            return values
        return np.where(values >> sign_bit, -1, 1) * (values & (1 << sign_bit) - 1)

    def set(self, register: str, values: Sequence[int] | np.ndarray) -> None:
        """Set every servo's value, after all that has been sent so far."""
        address, size, sign_bit = _REGISTERS[register]
        with self._lock:
            self._receive()
            for memory, value in zip(self._memory.values(), map(int, values), strict=True):
                coded = -value | 1 << sign_bit if value < 0 and sign_bit else value
                memory[address : address + size] = coded.to_bytes(size, "little")

    def close(self) -> None:
        """Take the port away, as pulling the USB cable does. The registers keep their values."""
        if self._open:
            with self._lock:
                self._receive()
                self._open = False
            self._thread.join()
            os.close(self._master)
            os.close(self._slave)

    def _serve(self) -> None:
        while self._open:
            if select.select([self._master], [], [], 0.05)[0]:
                with self._lock:
                    self._receive()

    def _receive(self) -> None:
        data = self._received
        while self._open and select.select([self._master], [], [], 0)[0]:
            data += os.read(self._master, 4096)
        while (start := data.find(_HEADER)) >= 0 and len(data) >= start + 4:
            if len(data) < (end := start + 4 + data[start + 3]):
                return
            body, checksum = bytes(data[start + 2 : end - 1]), data[end - 1]
            is_sound = len(body) >= 3 and _checksum(body) == checksum
            del data[: end if is_sound else start + 1]
            if is_sound and not self.silent:
                os.write(self._master, self._obey(body[0], body[2], body[3:]))

    def _obey(self, servo: int, instruction: int, parameters: bytes, answers: bool = True) -> bytes:
        """Carry out one packet, and give the replies."""
        if instruction == _SYNC_READ and servo == _BROADCAST:
            return b"".join(self._obey(each, _READ, parameters[:2]) for each in parameters[2:])
        if instruction == _SYNC_WRITE and servo == _BROADCAST:
            for at in range(2, len(parameters), stride := parameters[1] + 1):
                data = parameters[:1] + parameters[at + 1 : at + stride]
                self._obey(parameters[at], _WRITE, data, answers=False)
        if servo not in self._memory or instruction not in (_PING, _READ, _WRITE):
            return b""
        memory, answer, status = self._memory[servo], b"", _REGISTERS["status"][0]
        if instruction == _READ:
            answer = bytes(memory[parameters[0] : parameters[0] + parameters[1]])
        elif instruction == _WRITE:
            held = memory[torque := _REGISTERS["torque_enable"][0]]
            memory[parameters[0] : parameters[0] + len(parameters) - 1] = parameters[1:]
            if parameters[0] == _REGISTERS["goal_position"][0]:
                memory[torque] = 1
                memory[status] &= ~OVERLOAD_BIT
                self.goals_written[servo] += 1
            self.writes += 1
            self.releases += bool(held and not memory[torque])
        if not answers:
            return b""
        body = bytes([servo, len(answer) + 2, memory[status]]) + answer
        reply = bytearray(_HEADER + body + bytes([_checksum(body)]))
        if self.corrupts(self.replies):
            reply[self.replies % len(reply)] ^= 0x10
        self.replies += 1
        return bytes(reply)


def _checksum(body: bytes) -> int:
    return ~sum(body) & 0xFF
