"""The firewall rules that the bridge needs, and the marks that they leave on connections.

conntrack does not store a DSCP, so the rules copy it into the connection's mark. The kernel thus
knows every guarded connection and its class, even one that began while the bridge was down.
"""

import re
from dataclasses import dataclass

from admctl.errors import BadRequest
from admctl.events import MAX_DSCP

CHAIN_PREFIX = "ADMCTL-"
IDLE_SECONDS = 7440  # the least that RFC 5382 lets a NAT keep a silent TCP connection

_COMMANDS = ("iptables -w -t mangle", "ip6tables -w -t mangle")
_IDLE_SETTING = "net.netfilter.nf_conntrack_tcp_timeout_established"
_DSCP_BITS = MAX_DSCP.bit_length()
_GUARDED = 1 << _DSCP_BITS
_ECN_BITS = 2


@dataclass(frozen=True)
class Rules:
    queue: int
    mark_shift: int
    fail_open: bool
    interface: str | None = None

    def __post_init__(self) -> None:
        if self.interface is not None and not re.fullmatch(r"\w[\w.@+-]{0,14}", self.interface):
            raise BadRequest(f"{self.interface!r} is not the name of a network interface.")

    def dscp_of(self, mark: int) -> int | None:
        """None if the rules have not marked the connection."""
        ours = mark >> self.mark_shift
        return ours & MAX_DSCP if ours & _GUARDED else None

    def script(self) -> str:
        """Shell commands that add the rules. Running them again replaces them."""
        lines = []
        for command in _COMMANDS:
            lines.append(f"{command} -N {self.chain} 2>/dev/null || {command} -F {self.chain}")
            lines += [f"{command} -A {self.chain} {rule}" for rule in self.chain_rules()]
        lines += [
            "# The rules above have loaded conntrack, so its settings now exist.",
            "# Closes must be reported even for connections that began while the bridge was down.",
            "sysctl -qw net.netfilter.nf_conntrack_events=1",
            "# By default a peer that vanishes would keep its slot for five days.",
            f'[ "$(sysctl -n {_IDLE_SETTING})" -le {IDLE_SECONDS} ] ||',
            f"    sysctl -qw {_IDLE_SETTING}={IDLE_SECONDS}",
            "# These run after filtering and before source NAT. Keep them last in POSTROUTING.",
        ]
        for command in _COMMANDS:
            lines += [self._unhook(command), f"{command} -A POSTROUTING {self.hook}"]
        return "\n".join(lines)

    def removal_script(self) -> str:
        return "\n".join(
            f"{self._unhook(command)}\n{command} -F {self.chain}\n{command} -X {self.chain}"
            for command in _COMMANDS
        )

    @property
    def chain(self) -> str:
        return f"{CHAIN_PREFIX}{self.queue}"

    @property
    def hook(self) -> str:
        """A guarded connection enters the chain once, as the chain marks it."""
        return f"-m connmark --mark {self._mark(0, _GUARDED)} -j {self.chain}"

    def chain_rules(self) -> list[str]:
        queue = f"-j NFQUEUE --queue-num {self.queue}{' --queue-bypass' if self.fail_open else ''}"
        return [
            *([f"! -o {self.interface} -j RETURN"] if self.interface else []),
            "-m addrtype --src-type LOCAL -j RETURN",
            "-m conntrack --ctdir REPLY -j RETURN",
            # conntrack makes an entry for any stray ACK. It is a connection only once answered.
            "-p tcp ! --syn -m conntrack --ctstate NEW -j RETURN",
            f"-j CONNMARK --set-xmark {self._mark(_GUARDED, _GUARDED | MAX_DSCP)}",
            *(
                f"-m tos --tos {bit << _ECN_BITS:#x}/{bit << _ECN_BITS:#x} "
                f"-j CONNMARK --set-xmark {self._mark(bit, bit)}"
                for bit in (1 << place for place in range(_DSCP_BITS))
            ),
            f"-p tcp --syn -m conntrack --ctstate NEW {queue}",
            f"-p udp -m conntrack --ctstate NEW {queue}",
        ]

    def _mark(self, value: int, mask: int) -> str:
        return f"{value << self.mark_shift:#x}/{mask << self.mark_shift:#x}"

    def _unhook(self, command: str) -> str:
        """Delete every jump to the chain, whatever --mark-shift it was made with."""
        deletions = f"sed -n '/ -j {self.chain}$/s/^-A/-D/p'"
        return f"{command} -S POSTROUTING | {deletions} | xargs -r -L1 {command}"
