"""Flows as people type and read them."""

from admctl.config.names import PROTOCOL_NAMES, protocol_number
from admctl.events import flow_id
from admctl.net.addresses import TcpAddress, split_endpoint
from admctl.v1 import admission_pb2 as pb

_PROTOCOLS = {number: name for name, number in reversed(PROTOCOL_NAMES.items())}


def parse_flow(source: str, destination: str, protocol: str, id_: int, key: str) -> pb.Flow:
    (src_ip, src_port), (dst_ip, dst_port) = split_endpoint(source), split_endpoint(destination)
    return pb.Flow(
        src_ip=src_ip,
        dst_ip=dst_ip,
        src_port=src_port,
        dst_port=dst_port,
        protocol=protocol_number(protocol or 0),
        id=flow_id(id_, key),  # a key stands for an id, as in the daemon
    )


def endpoint(address: str, port: int) -> str:
    return str(TcpAddress(address, port)) if port else address


def protocol_name(number: int) -> str:
    return _PROTOCOLS.get(number, str(number or ""))
