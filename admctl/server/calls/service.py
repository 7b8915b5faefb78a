"""The methods of admctl.v1.Admission as functions of bytes, for any front to serve."""

from collections.abc import AsyncIterator, Callable
from typing import Any

from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from admctl.errors import BadRequest
from admctl.server.calls import admission, flows, policy, status
from admctl.server.pools.registry import Pools
from admctl.v1 import admission_pb2 as pb

SERVICE = pb.DESCRIPTOR.services_by_name["Admission"]

_HANDLERS: dict[str, Callable[[Pools, Any], Any]] = {
    "Admit": admission.admit,
    "Release": admission.release,
    "Renew": admission.renew,
    "Adopt": admission.adopt,
    "Decide": admission.decide,
    "Reconcile": admission.reconcile,
    "GetStatus": status.get_status,
    "WatchPolicy": policy.watch_policy,
    "SetPolicy": policy.set_policy,
    "GetPolicyHistory": policy.get_policy_history,
    "ListFlows": flows.list_flows,
    "FreeFlows": flows.free_flows,
    "ExportLog": policy.export_log,
}


class Method:
    """A refusal is an `AdmctlError`. A stream both ways is one `answer` for each message."""

    def __init__(self, name: str, pools: Pools) -> None:
        descriptor = SERVICE.methods_by_name[name]
        self.name = name
        self.streams_in: bool = descriptor.client_streaming
        self.streams_out: bool = descriptor.server_streaming
        self._request_type = GetMessageClass(descriptor.input_type)
        self._handler = _HANDLERS[name]
        self._pools = pools

    async def answer(self, request: bytes) -> bytes:
        return (await self._handler(self._pools, self._parse(request))).SerializeToString()

    async def answer_all(self, requests: AsyncIterator[bytes]) -> bytes:
        messages = (self._parse(request) async for request in requests)
        return (await self._handler(self._pools, messages)).SerializeToString()

    async def answers(self, request: bytes) -> AsyncIterator[bytes]:
        async for response in self._handler(self._pools, self._parse(request)):
            yield response.SerializeToString()

    def _parse(self, request: bytes) -> Any:
        try:
            return self._request_type.FromString(request)
        except DecodeError:
            raise BadRequest(f"The request is not a valid {self.name}Request.") from None


def methods(pools: Pools) -> list[Method]:
    return [Method(each.name, pools) for each in SERVICE.methods]
