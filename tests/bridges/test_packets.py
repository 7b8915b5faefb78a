import struct
from socket import AF_INET, AF_INET6, inet_pton

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from admctl.bridges.netfilter.packets import read_packet
from admctl.bridges.netfilter.rules import Rules
from admctl.client import BadRequest, Flow

PORTS = struct.pack("!HH", 40000, 443)
EF_WITH_ECN = 46 << 2 | 3


def ipv4(protocol, options=b""):
    head = struct.pack("!BB7xB2x", 0x45 + len(options) // 4, EF_WITH_ECN, protocol)
    return (
        head + inet_pton(AF_INET, "192.0.2.1") + inet_pton(AF_INET, "192.0.2.2") + options + PORTS
    )


def ipv6(next_header, extensions=b""):
    head = struct.pack("!I2xBx", 6 << 28 | EF_WITH_ECN << 20 | 0xFFFFF, next_header)
    return (
        head
        + inet_pton(AF_INET6, "2001:db8::1")
        + inet_pton(AF_INET6, "2001:db8::2")
        + extensions
        + PORTS
    )


@pytest.mark.parametrize("options", [b"", bytes(8)])
def test_ipv4_ports_are_found_past_any_options(options):
    flow = Flow("192.0.2.1", "192.0.2.2", 40000, 443, "tcp")
    assert read_packet(ipv4(6, options)) == (flow.identity(), 46)


def test_ipv6_ports_are_found_past_any_extension_headers():
    flow = Flow("2001:db8::1", "2001:db8::2", 40000, 443, "udp")
    hop_by_hop, destination_options = bytes([60, 0, *bytes(6)]), bytes([17, 1, *bytes(14)])
    assert read_packet(ipv6(17)) == (flow.identity(), 46)
    assert read_packet(ipv6(0, hop_by_hop + destination_options)) == (flow.identity(), 46)


@pytest.mark.parametrize("packet", [b"", ipv4(1), ipv4(6)[:-1], ipv6(58), ipv6(0)])
def test_other_protocols_and_cut_packets_are_no_flow(packet):
    assert read_packet(packet) is None


@settings(derandomize=True, database=None, deadline=None)
@given(st.binary(min_size=40, max_size=120))
def test_any_bytes_give_a_valid_dscp_or_no_flow(packet):
    _, dscp = read_packet(packet[:6] + b"\x06\0\0\x06" + packet[10:]) or (b"", 0)
    assert 0 <= dscp <= 63


def test_a_mark_gives_its_dscp_whatever_its_other_bits():
    rules = Rules(queue=0, mark_shift=8, fail_open=True)
    assert rules.dscp_of(0xFFFF_80FF | (64 | 46) << 8) == 46
    assert rules.dscp_of(0xFFFF_80FF | 46 << 8) is None


def test_an_interfaces_name_cannot_become_a_command():
    with pytest.raises(BadRequest, match="not the name of a network interface"):
        Rules(0, 24, True, "eth0; reboot")
