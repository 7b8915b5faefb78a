"""The firewall rules that the bridge needs, and the marks that they leave on connections.

conntrack does not store a DSCP, so the rules copy it into the connection's mark. The kernel thus
knows every guarded connection and its class, even one that began while the bridge was down.
"""

import re
from dataclasses import dataclass

from admctl.errors import BadRequest
from admctl.events import MAX_DSCP

_DSCP_BITS = MAX_DSCP.bit_length()
_GUARDED = 1 << _DSCP_BITS
_ECN_BITS = 2
_PROGRAMS = ("iptables", "ip6tables")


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
        lines = [
            "# Closes must be reported even for connections that began while the bridge was down.",
            "sysctl -qw net.netfilter.nf_conntrack_events=1",
            "# These run after filtering and before source NAT. Keep them last in POSTROUTING.",
        ]
        for program in _PROGRAMS:
            command = f"{program} -w -t mangle"
            lines.append(f"{command} -N {self._chain} 2>/dev/null || {command} -F {self._chain}")
            lines += [f"{command} -A {self._chain} {rule}" for rule in self._chain_rules()]
            lines.append(f"{command} -C {self._hook} 2>/dev/null ||")
            lines.append(f"    {command} -A {self._hook}")
        return "\n".join(lines)

    def removal_script(self) -> str:
        steps = [f"-D {self._hook}", f"-F {self._chain}", f"-X {self._chain}"]
        return "\n".join(
            f"{program} -w -t mangle {step}" for program in _PROGRAMS for step in steps
        )

    @property
    def _chain(self) -> str:
        return f"ADMCTL-{self.queue}"

    def _mark(self, value: int, mask: int) -> str:
        return f"{value << self.mark_shift:#x}/{mask << self.mark_shift:#x}"

    @property
    def _hook(self) -> str:
        """A guarded connection enters the chain once, as the chain marks it."""
        return f"POSTROUTING -m connmark --mark {self._mark(0, _GUARDED)} -j {self._chain}"

    def _chain_rules(self) -> list[str]:
        queue = f"-j NFQUEUE --queue-num {self.queue}{' --queue-bypass' if self.fail_open else ''}"
        return [
            *([f"! -o {self.interface} -j RETURN"] if self.interface else []),
            "-m addrtype --src-type LOCAL -j RETURN",
            "-m conntrack --ctdir REPLY -j RETURN",
            f"-j CONNMARK --set-xmark {self._mark(_GUARDED, _GUARDED | MAX_DSCP)}",
            *(
                f"-m tos --tos {bit << _ECN_BITS:#x}/{bit << _ECN_BITS:#x} "
                f"-j CONNMARK --set-xmark {self._mark(bit, bit)}"
                for bit in (1 << place for place in range(_DSCP_BITS))
            ),
            f"-p tcp --syn -m conntrack --ctstate NEW {queue}",
            f"-p udp -m conntrack --ctstate NEW {queue}",
        ]
