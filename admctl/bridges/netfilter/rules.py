"""The firewall rules that the bridge needs, and the marks that they leave on connections.

A connection's first packet takes three steps, all after filtering and before source NAT:

1. nftables sends it through the chain `classify`, which the running bridge fills. That drops it if
   it is part of a flood, or writes its class into the connection's mark.
2. iptables puts it in that class's queue. Not every kernel has nftables' own `queue`.
3. nftables replaces the class with the DSCP, which conntrack does not store. The kernel thus knows
   every guarded connection and its class, even one that began while the bridge was down.
"""

import re
from dataclasses import dataclass

from admctl.config import MAX_CLASSES
from admctl.core.errors import BadRequest
from admctl.events import MAX_DSCP

CHAIN_PREFIX = "ADMCTL-"
IDLE_SECONDS = 7440  # the least that RFC 5382 lets a NAT keep a silent TCP connection

# By IP version: the bits of the header that hold the DSCP, and how far it is shifted in them.
# nftables 1.0.6 mistakes the byte order of its own `ip6 dscp`.
DSCP_FIELDS = {4: ("meta nfproto ipv4 @nh,8,8", 2), 6: ("meta nfproto ipv6 @nh,0,16", 6)}

_PROGRAMS = ("iptables", "ip6tables")
_IDLE_SETTING = "net.netfilter.nf_conntrack_tcp_timeout_established"
_DSCP_BITS = MAX_DSCP.bit_length()
_GUARDED = 1 << _DSCP_BITS
_OUR_BITS = _GUARDED | MAX_DSCP
_QUEUES = 1 << 16
_QUEUE_STEP = _QUEUES // MAX_CLASSES


@dataclass(frozen=True)
class Rules:
    queue: int
    mark_shift: int
    fail_open: bool
    interface: str | None = None

    def __post_init__(self) -> None:
        if self.interface is not None and not re.fullmatch(r"\w[\w.@+-]{0,14}", self.interface):
            raise BadRequest(f"{self.interface!r} is not the name of a network interface.")

    @property
    def table(self) -> str:
        """In nftables."""
        return f"inet admctl_{self.queue}"

    @property
    def chain(self) -> str:
        """In iptables."""
        return f"{CHAIN_PREFIX}{self.queue}"

    @property
    def hook(self) -> str:
        return f"-m conntrack --ctstate NEW ! --ctstatus CONFIRMED -j {self.chain}"

    @property
    def guarded_bit(self) -> int:
        return _GUARDED << self.mark_shift

    @property
    def mark_mask(self) -> int:
        return _OUR_BITS << self.mark_shift

    def queue_of(self, position: int) -> int:
        """The NFQUEUE of the class that is listed at this position."""
        return (self.queue + position * _QUEUE_STEP) % _QUEUES

    def queue_rule(self, position: int) -> str:
        mark = f"{_GUARDED + position << self.mark_shift:#x}/{self.mark_mask:#x}"
        return self._queue_rule(mark, str(self.queue_of(position)))

    def marking(self, value: int) -> str:
        """The nftables statement that marks a connection with a class's position, or a DSCP."""
        others = ~self.mark_mask % 2**32
        return f"ct mark set ct mark & {others:#x} | {_GUARDED + value << self.mark_shift:#x}"

    def dscp_of(self, mark: int) -> int | None:
        """None if the rules have not marked the connection."""
        ours = mark >> self.mark_shift
        return ours & MAX_DSCP if ours & _GUARDED else None

    def script(self) -> str:
        """Shell commands that add the rules. Running them again replaces them."""
        return "\n".join(
            [
                "nft -f - <<'END'",
                *self._nftables_rules(),
                "END",
                "# Those rules have loaded conntrack, so its settings now exist.",
                "# Closes must be reported even of connections made while the bridge was down.",
                "sysctl -qw net.netfilter.nf_conntrack_events=1",
                "# By default a peer that vanishes would keep its slot for five days.",
                f'[ "$(sysctl -n {_IDLE_SETTING})" -le {IDLE_SECONDS} ] ||',
                f"    sysctl -qw {_IDLE_SETTING}={IDLE_SECONDS}",
                "# A queue for each class. Keep the jump to them last in POSTROUTING.",
                *_for_each_program(self._iptables_rules()),
            ]
        )

    def removal_script(self) -> str:
        """Each part is made before it is deleted, in case it is missing."""
        chain = f"printf '*mangle\\n:%s - [0:0]\\n-X %s\\nCOMMIT\\n' {self.chain} {self.chain}"
        commands = [self._unhook(), f"{chain} | $program-restore -w --noflush"]
        table = f"nft 'add table {self.table}; delete table {self.table}'"
        return "\n".join([*_for_each_program(commands), table])

    def _nftables_rules(self) -> list[str]:
        interface = re.sub(r"\+$", "*", self.interface or "")  # each program's wildcard
        exemptions = [
            *([f'oifname != "{interface}" return'] if interface else []),
            "meta l4proto != { tcp, udp } return",
            "fib saddr type local return",
            "ct direction reply return",
            # conntrack makes an entry for any stray ACK. It is a connection only once answered.
            "tcp flags & (fin | syn | rst | ack) != syn ct state new return",
        ]
        before = ["ct state != new return", "ct status confirmed return", *exemptions]
        before += ["jump classify", *([] if self.fail_open else ["drop"])]
        after = [f"ct status confirmed ct mark & {self.guarded_bit:#x} != 0 return", *exemptions]
        after.append(self.marking(0))
        for field, shift in DSCP_FIELDS.values():
            after += [
                f"{field} & {1 << bit + shift:#x} != 0 "
                f"ct mark set ct mark | {1 << bit + self.mark_shift:#x}"
                for bit in range(_DSCP_BITS)
            ]
        lines = [f"add table {self.table}", f"add chain {self.table} classify"]
        for name, side, rules in (("before_queue", "-", before), ("after_queue", "+", after)):
            chain = f"{self.table} {name}"
            hook = f"type filter hook postrouting priority mangle {side} 1;"
            lines += [f"add chain {chain} {{ {hook} }}", f"flush chain {chain}"]
            lines += [f"add rule {chain} {rule}" for rule in rules]
        return lines

    def _iptables_rules(self) -> list[str]:
        mark = f"$((({_GUARDED} + class) << {self.mark_shift}))/{self.mark_mask:#x}"
        number = f"$((({self.queue} + {_QUEUE_STEP} * class) % {_QUEUES}))"
        other_interfaces = f"echo '-A {self.chain} ! -o {self.interface} -j RETURN'"
        return [
            self._unhook(),
            "{",
            f"    echo '*mangle'; echo ':{self.chain} - [0:0]'",
            *([f"    {other_interfaces}"] if self.interface else []),
            f"    for class in $(seq 0 {MAX_CLASSES - 1}); do",
            f'        echo "-A {self.chain} {self._queue_rule(mark, number)}"',
            "    done",
            f"    echo '-A POSTROUTING {self.hook}'; echo COMMIT",
            "} | $program-restore -w --noflush",
        ]

    def _queue_rule(self, mark: str, number: str) -> str:
        bypass = " --queue-bypass" if self.fail_open else ""
        return f"-m connmark --mark {mark} -j NFQUEUE --queue-num {number}{bypass}"

    def _unhook(self) -> str:
        """Delete every jump to the chain, whatever options it was made with."""
        command = "$program -w -t mangle"
        deletions = f"sed -n '/ -j {self.chain}$/s/^-A/-D/p'"
        return f"{command} -S POSTROUTING | {deletions} | xargs -r -L1 {command}"


def _for_each_program(commands: list[str]) -> list[str]:
    indented = [f"    {each}" for each in commands]
    return [f"for program in {' '.join(_PROGRAMS)}; do", *indented, "done"]
