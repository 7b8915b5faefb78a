"""A text file whose head is at hand, and whose rest is read only to be saved."""

import io
import re
from pathlib import Path
from typing import IO

PIECE = 1 << 20  # bytes or characters


class Text:
    def __init__(self, content: IO[bytes]) -> None:
        self._rest = io.TextIOWrapper(content, encoding="utf-8", errors="replace")
        self.head = self._next_piece()

    def _next_piece(self) -> str:
        """It ends with a line, unless that is very long. Each joined file may bring a BOM."""
        return (self._rest.read(PIECE) + self._rest.readline(PIECE)).replace("\ufeff", "")

    def save(
        self,
        copy: Path,
        from_line: int = 0,
        repair: tuple[str, str] | None = None,
        ending: str = "",
    ) -> bool:
        """Write the text, and say whether it has any quotes."""
        piece = "".join(self.head.split("\n", from_line)[from_line:]) or self._next_piece()
        has_quotes = False
        with copy.open("w", encoding="utf-8", newline="") as file:
            while piece:
                has_quotes |= '"' in piece
                file.write(re.sub(*repair, piece) if repair else piece)
                piece = self._next_piece()
            file.write(ending)
        return has_quotes
