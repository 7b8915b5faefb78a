"""What every front tells of a caller's connection, so that a dead gateway can be noticed."""

from itertools import count

_numbers = count()


class Connection:
    first_call_at = 0.0  # when the latest connection to do so made its first call

    def __init__(self, address: str = "") -> None:
        self.number = next(_numbers)  # a later connection has a higher one
        self.address = address
        self.reads = 0  # rises while the caller is running
        self.is_gone = False  # once it is, nothing more may be written
