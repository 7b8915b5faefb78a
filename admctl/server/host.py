"""What the daemon needs of a program that embeds it, and so owns its listener and its signals."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    import grpc


class Host(Protocol):
    @property
    def server(self) -> "grpc.aio.Server": ...

    def add_signal_handler(self, number: int, callback: Callable[[], object], /) -> None: ...
