"""The Python client: `Client` for threads and `AsyncClient` for asyncio. See docs/client.md."""

from admctl.client.aio import AsyncClient
from admctl.client.sync import Client
from admctl.client.values import Decision, Flow, Reconciled, Unreachable
from admctl.core.errors import AdmctlError, BadRequest
from admctl.events import Cause, Outcome

__all__ = [
    "AdmctlError",
    "AsyncClient",
    "BadRequest",
    "Cause",
    "Client",
    "Decision",
    "Flow",
    "Outcome",
    "Reconciled",
    "Unreachable",
]
