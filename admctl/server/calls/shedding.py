"""The calls of a gateway that sheds a flood by itself, as the router's kernel does."""

from admctl.config import ClassConfig
from admctl.server.pools.registry import Pools
from admctl.v1 import admission_pb2 as pb


async def get_match_rules(
    pools: Pools, request: pb.GetMatchRulesRequest
) -> pb.GetMatchRulesResponse:
    config = pools.named(request.pool).config
    return pb.GetMatchRulesResponse(
        classes=map(_match_rules, config.classes),
        default_class=config.class_names[config.default_position],
        shadow=config.shadow,
        source_prefixes=config.source_prefixes,
    )


async def report_drops(pools: Pools, request: pb.ReportDropsRequest) -> pb.ReportDropsResponse:
    live = pools.named(request.pool)
    for name in live.config.class_names:
        live.pool.dropped[name] += request.dropped.get(name, 0)
    return pb.ReportDropsResponse()


def _match_rules(config: ClassConfig) -> pb.MatchRules:
    return pb.MatchRules(
        name=config.name,
        dscp=[span.start for span in config.rules.dscp],
        protocols=[span.start for span in config.rules.protocols],
        src_ports=map(str, config.src_ports or ()),
        dst_ports=map(str, config.dst_ports or ()),
        sources=config.sources,
        destinations=config.destinations,
    )
