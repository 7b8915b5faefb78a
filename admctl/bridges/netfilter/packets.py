"""The flow and the DSCP of an IP packet."""

import socket
import struct

from admctl.events import IPV4_PREFIX, MAX_DSCP, pack_identity

GUARDED_PROTOCOLS = frozenset({socket.IPPROTO_TCP, socket.IPPROTO_UDP})

_IPV4 = struct.Struct("!BB7xB2x4s4s")  # version and length, ToS, protocol, addresses
_IPV6 = struct.Struct("!H4xBx16s16s")  # version and traffic class, next header, addresses
_PORTS = struct.Struct("!HH")
# conntrack has reassembled any fragments, so a fragment header is as short as it claims.
_IPV6_EXTENSIONS = frozenset(
    {
        socket.IPPROTO_HOPOPTS,
        socket.IPPROTO_ROUTING,
        socket.IPPROTO_FRAGMENT,
        socket.IPPROTO_DSTOPTS,
    }
)


def read_packet(packet: bytes) -> tuple[bytes, int] | None:
    """A flow's key and its DSCP, unless the packet is cut short or is neither TCP nor UDP."""
    try:
        if packet[0] >> 4 == 4:
            first, tos, protocol, src_ip, dst_ip = _IPV4.unpack_from(packet)
            src_ip, dst_ip = IPV4_PREFIX + src_ip, IPV4_PREFIX + dst_ip
            dscp, offset = tos >> 2, 4 * (first & 0xF)
        else:
            first, protocol, src_ip, dst_ip = _IPV6.unpack_from(packet)
            dscp, offset = first >> 6 & MAX_DSCP, _IPV6.size
            while protocol in _IPV6_EXTENSIONS:
                protocol, offset = packet[offset], offset + 8 * (packet[offset + 1] + 1)
        src_port, dst_port = _PORTS.unpack_from(packet, offset)
    except (IndexError, struct.error):
        return None
    if protocol not in GUARDED_PROTOCOLS:
        return None
    return pack_identity(src_ip, dst_ip, src_port, dst_port, protocol, 0), dscp
