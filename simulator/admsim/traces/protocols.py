"""IP protocols by the names that collectors write, beyond those that a configuration takes."""

from admctl.config.names import PROTOCOL_NAMES

UNKNOWN = 255  # reserved, so that no real flow has it

# IANA's keywords and those of /etc/protocols, then nfdump's short forms. Argus guesses at what a
# UDP flow carries, and writes that in its place.
_NAMES_BY_NUMBER = """
    0 ip hopopt | 3 ggp | 4 ipencap ipv4 ip-in-ip ipnip | 5 st | 7 cbt | 8 egp | 9 igp | 12 pup
    | 17 rtp rtcp udt | 18 mux | 20 hmp | 22 xns-idp xns | 27 rdp | 29 iso-tp4 iso-4 | 36 xtp
    | 37 ddp | 43 ipv6-route rte6 | 44 ipv6-frag frag6 | 45 idrp | 54 narp | 55 mobile mobil
    | 56 tlsp | 57 skip | 59 ipv6-nonxt nohe6 | 60 ipv6-opts opts6 | 80 iso-ip isoip | 81 vmtp
    | 83 vines | 89 ospfigp | 91 larp | 93 ax.25 | 97 etherip ethip | 98 encap | 102 pnni
    | 108 ipcomp ipcmp | 111 ipx-in-ip ipxip | 113 pgm | 124 isis isis4 | 133 fc
    | 135 mobility-header mhead | 136 udp-l | 137 mpls-in-ip mpls | 138 manet | 139 hip
    | 140 shim6 | 141 wesp | 142 rohc | 143 ethernet
"""

NUMBERS = PROTOCOL_NAMES | {
    name: int(number)
    for number, *names in map(str.split, _NAMES_BY_NUMBER.split("|"))
    for name in names
}
