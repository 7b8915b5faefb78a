from pathlib import Path

import pytest

from admctl.core.errors import BadRequest
from admctl.net.addresses import TcpAddress, UnixAddress, parse_targets, split_endpoint


@pytest.mark.parametrize(
    ("text", "host", "port"),
    [
        ("192.0.2.1", "192.0.2.1", 0),
        (" 192.0.2.1:80 ", "192.0.2.1", 80),
        ("2001:db8::1", "2001:db8::1", 0),
        ("[2001:db8::1]:65535", "2001:db8::1", 65535),
        (":443", "", 443),
    ],
)
def test_an_endpoint_may_leave_out_its_port_or_its_host(text, host, port):
    assert split_endpoint(text) == (host, port)


def test_targets_are_listed_with_commas():
    assert parse_targets("edge-1:50051, [::1]:7,unix:///run/a.sock") == [
        TcpAddress("edge-1", 50051),
        TcpAddress("::1", 7),
        UnixAddress(Path("/run/a.sock")),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "localhost",
        "50051",
        ":50051",
        "a:",
        "a:0",
        "a:65536",
        "http://a:1",
        "::1:5",
        "a b:1",
        "a:1,",
    ],
)
def test_a_malformed_target_is_refused(text):
    with pytest.raises(BadRequest, match="The target is"):
        parse_targets(text)
