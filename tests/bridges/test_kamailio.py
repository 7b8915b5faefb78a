"""What is particular to SIP calls, with a real Kamailio and SIPp."""

import asyncio
import socket

import pytest

from tests.bridges.gateways import DEPLOY, frozen
from tests.bridges.sip import Kamailio
from tests.bridges.traffic import calls, hang_up, occupancy_reaches, scenario, total, until

pytestmark = pytest.mark.e2e


@pytest.fixture
def kamailio(tmp_path):
    with Kamailio(tmp_path) as kamailio:
        yield kamailio


@scenario
async def test_the_shipped_files_work_together_and_a_refused_call_gets_503(kamailio):
    daemon = kamailio.new_daemon(config=(DEPLOY / "kamailio/admctl.toml").read_text())
    kamailio.start(daemon)
    async with kamailio.backend() as phones:
        held = [await kamailio.call(top=True), *await calls(kamailio, 70)]
        assert [each.live for each in daemon.status().classes] == [1, len(held) - 1]
        assert set(phones.statuses) == {"200", "503"}
        await hang_up(held)
        await occupancy_reaches(daemon, 0)


@pytest.mark.parametrize("skipped", [{}, {"event_route[dialog:end] { route(ENDED); }": ""}])
@scenario
async def test_a_call_that_reaches_the_limit_on_its_length_gives_its_slot_back(kamailio, skipped):
    """Kamailio skips dialog:end if a phone answers its BYE quickly enough."""
    kamailio.start(daemon := kamailio.new_daemon(), {"14400": 2} | skipped)
    async with kamailio.backend() as phones:
        await (await kamailio.call()).finish()
        await until(lambda: total(daemon, "released") == 1 and not phones.holding)
        assert not daemon.status().unknown_flows


def send(kamailio, phone, method, branch, contact=True):
    lines = [
        f"{method} sip:5550100@trunk.test SIP/2.0",
        f"Via: SIP/2.0/UDP 127.0.0.1:{phone.getsockname()[1]};branch=z9hG4bK{branch}",
        f"From: <sip:caller@a.test>;tag={branch}",
        *("To: <sip:5550100@trunk.test>", 'Call-ID: "same\\', f"CSeq: 1 {method}"),
        *(["Contact: <sip:caller@127.0.0.1>"] if contact else []),
        *("Max-Forwards: 70", "Content-Length: 0", "", ""),
    ]
    phone.sendto("\r\n".join(lines).encode(), ("127.0.0.1", kamailio.port))


@pytest.fixture
def phone():
    """For what SIPp's scenario never sends. There is no trunk, so its calls time out."""
    with socket.socket(type=socket.SOCK_DGRAM) as phone:
        phone.bind(("127.0.0.1", 0))
        yield phone


@scenario
async def test_a_retransmission_is_one_call_and_a_repeated_call_id_is_two(kamailio, phone):
    kamailio.start(daemon := kamailio.new_daemon())
    for branch in "aaab":
        send(kamailio, phone, "INVITE", branch)
    await until(lambda: total(daemon, "released") == 2)
    assert (daemon.status().arrivals, total(daemon, "renewed")) == (2, 0)


@scenario
async def test_calls_that_never_become_dialogs_give_their_slots_back(kamailio, phone):
    kamailio.start(daemon := kamailio.new_daemon())
    send(kamailio, phone, "INVITE", "a", contact=False)
    with frozen(daemon.process):
        for method in ("INVITE", "CANCEL"):
            send(kamailio, phone, method, "b")
            await asyncio.sleep(0.2)
    await until(lambda: total(daemon, "admitted") == total(daemon, "released") == 2, 20)


@scenario
async def test_calls_go_through_while_the_daemon_hangs_and_are_counted_afterwards(kamailio):
    kamailio.start(daemon := kamailio.new_daemon(lease_seconds=3))
    async with kamailio.backend():
        with frozen(daemon.process):
            held = await asyncio.wait_for(
                calls(kamailio, 400), 100
            )  # 200 s, if each waited in turn
        assert len(held) == 400
        await occupancy_reaches(daemon, 400)
