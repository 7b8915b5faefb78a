from admctl.config import ClassConfig, PoolConfig


def pool_of(*classes, **settings):
    return PoolConfig("uplink", 10, classes, **settings)


NAMED = pool_of(ClassConfig("voice"), ClassConfig("bulk"))
MATCHED = pool_of(
    ClassConfig("voice", dscp=("EF",)),
    ClassConfig("web", protocols=("tcp",), dst_ports=(443,)),
    ClassConfig("lab", sources=("2001:db8::/32",)),
    ClassConfig("bulk"),
)
