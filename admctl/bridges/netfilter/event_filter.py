"""A socket filter that spares the bridge most of conntrack's events.

A TCP connection reports every state that it passes through, but only its start and its end matter.
This classic BPF program has the kernel discard the states between. See the kernel's
Documentation/networking/filter.rst.
"""

import ctypes
import socket
import struct

_SO_ATTACH_FILTER = 26
_INSTRUCTION = struct.Struct("HBBi")  # code, steps to skip if true and if false, operand
_SET_A, _SET_X, _COPY_A_TO_X, _RETURN = 0x00, 0x01, 0x07, 0x06
_LOAD_WORD, _LOAD_HALF, _LOAD_BYTE_AFTER_X = 0x20, 0x28, 0x50
_EQUALS, _EXCEEDS = 0x15, 0x25
# Loading from these sets A to the offset of attribute X, searched for from A or within A; or to 0.
_FIND, _FIND_WITHIN = -0x1000 + 12, -0x1000 + 16
_TYPE_OFFSET, _ATTRIBUTES_OFFSET, _VALUE_OFFSET = 4, 20, 4
_KEEP = -1  # as a jump's target; and as the result, the whole message


def discard_between(
    events: socket.socket, message_type: int, path: tuple[int, ...], low: int, high: int
) -> None:
    """Discard messages of this type whose nested attribute at `path` is from `low` to `high`."""
    steps = [
        (_LOAD_HALF, 0, 0, _TYPE_OFFSET),
        (_EQUALS, 0, _KEEP, socket.htons(message_type)),
        (_SET_A, 0, 0, _ATTRIBUTES_OFFSET),
    ]
    for depth, attribute in enumerate(path):
        steps += [
            (_SET_X, 0, 0, attribute),
            (_LOAD_WORD, 0, 0, _FIND_WITHIN if depth else _FIND),
            (_EQUALS, _KEEP, 0, 0),
        ]
    steps += [
        (_COPY_A_TO_X, 0, 0, 0),
        (_LOAD_BYTE_AFTER_X, 0, 0, _VALUE_OFFSET),
        (_EXCEEDS, 0, _KEEP, low - 1),
        (_EXCEEDS, _KEEP, 0, high),
        (_RETURN, 0, 0, 0),
        (_RETURN, 0, 0, _KEEP),
    ]
    program = b""
    for place, (code, *jumps, operand) in enumerate(steps):
        to_last = len(steps) - place - 2
        skips = (to_last if jump == _KEEP else jump for jump in jumps)
        program += _INSTRUCTION.pack(code, *skips, operand)
    held = ctypes.create_string_buffer(program)
    described = struct.pack("HP", len(steps), ctypes.addressof(held))
    events.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, described)
