"""Read-only checks for settings that would make the bridge miscount, or guard nothing.

A fatal one raises `AdmctlError`. One that may be fixed later, or be deliberate, logs a warning.
"""

import re
import socket
import subprocess

from admctl.bridges.netfilter import conntrack
from admctl.bridges.netfilter.rules import CHAIN_PREFIX, Rules
from admctl.core.errors import AdmctlError
from admctl.server import logs
from admctl.v1.admission_pb2 import GetStatusResponse

_ADD_RULES = "Run the commands that --print-rules gives."
_DAY_SECONDS = 86_400


def check_kernel() -> None:
    try:
        conntrack.subscribe().close()
        events = conntrack.setting("events")
    except PermissionError:
        raise AdmctlError("The bridge needs root, or the capability CAP_NET_ADMIN.") from None
    except FileNotFoundError:
        raise AdmctlError(f"Connection tracking is not loaded. {_ADD_RULES}") from None
    if events == 0:
        raise AdmctlError(
            f"net.netfilter.nf_conntrack_events is 0, so no close is reported. {_ADD_RULES}"
        )
    if events != 1:
        warn_of_rules("net.netfilter.nf_conntrack_events is not 1, so closes may be missed.")
    if conntrack.setting("tcp_timeout_established") > _DAY_SECONDS:
        warn_of_rules(
            "net.netfilter.nf_conntrack_tcp_timeout_established is over a day, and a peer that "
            "vanishes keeps its slot for that long."
        )


def check_firewall(rules: Rules) -> None:
    """Only IPv4's rules are read, as the script adds both families' alike."""
    try:
        listing = _iptables("-S").stdout
    except (OSError, subprocess.CalledProcessError):
        logs.warning("rules_unchecked", "Cannot run iptables, so the rules were not checked.")
        return
    chains = re.findall(rf"^-A POSTROUTING .*-j ({CHAIN_PREFIX}\d+)$", listing, re.MULTILINE)
    interfaces = dict(re.findall(r"^-A (\S+) ! -o (\S+) -j RETURN$", listing, re.MULTILINE))
    ours = interfaces.get(rules.chain, rules.interface)
    for chain in chains[: chains.index(rules.chain)] if rules.chain in chains else chains:
        if interfaces.get(chain) in (None, ours):
            queue = chain.removeprefix(CHAIN_PREFIX)
            raise AdmctlError(
                f"The firewall sends new connections to queue {queue} before queue {rules.queue} "
                f"can see them. Use --queue {queue}, or remove those rules with the commands that "
                f"--print-removal --queue {queue} gives."
            )
    _check_marks(rules, listing)
    if ours and not ours.endswith("+") and ours not in dict(socket.if_nameindex()).values():
        logs.warning("no_interface", f"The rules guard only {ours}, which is no interface here.")
    if rules.chain not in chains:
        warn_of_rules(f"No rule sends connections to queue {rules.queue}, so all pass unchecked.")
    elif not _is_installed(f"{rules.chain} {rules.queue_rule(0)}"):
        warn_of_rules("The rules were made with other options, or by another version.")


def _check_marks(rules: Rules, listing: str) -> None:
    masks = dict(re.findall(rf"^-A ({CHAIN_PREFIX}\d+) .*--mark \w+/(\w+)", listing, re.MULTILINE))
    for chain, mask in masks.items():
        if chain != rules.chain and int(mask, 16) & rules.mark_mask:
            raise AdmctlError(
                f"The rules for queue {chain.removeprefix(CHAIN_PREFIX)} use the same mark bits, "
                "so each bridge would count the other's connections. Give this one a --mark-shift "
                "that is at least 7 from that one's, or remove those rules."
            )


def check_capacity(pool: GetStatusResponse) -> None:
    room = pool.capacity // min(each.size or 1 for each in pool.classes)
    if room > (most := conntrack.setting("max")) > 0:
        logs.warning(
            "table_too_small",
            f"The pool has room for {room:,} connections, but net.netfilter."
            f"nf_conntrack_max is {most:,}. The kernel will drop connections of every class "
            "before the pool is full: raise its limit, or lower the capacity.",
        )


def warn_of_rules(problem: str) -> None:
    logs.warning("rules_missing", f"{problem} {_ADD_RULES}")


def _is_installed(rule: str) -> bool:
    return _iptables("-C", *rule.split(), check=False).returncode == 0


def _iptables(*arguments: str, check: bool = True) -> subprocess.CompletedProcess[str]:
    command = ["iptables", "-w", "5", "-t", "mangle", *arguments]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=check)
