"""A text file whose head is at hand, and whose rest is read only to be saved."""

import codecs
import io
import re
from pathlib import Path
from typing import IO

PIECE = 1 << 20  # bytes or characters
_NO_BREAK_SPACE = "\xa0"  # as in a log that was copied from a web page


class Text:
    def __init__(self, content: IO[bytes], path: Path | None) -> None:
        """`path` has the same bytes, unless it is None."""
        self._rest = io.TextIOWrapper(content, encoding="utf-8", errors="replace")
        self._path = path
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

    def save_or_link(self, copy: Path) -> None:
        """A log may be gigabytes, and most need no change."""
        if self._path and (path := self._path.resolve()).is_file() and _is_clean(path):
            copy.symlink_to(path)
        else:
            self.save(copy, repair=(_NO_BREAK_SPACE, " "))


def _is_clean(path: Path) -> bool:
    decoder = codecs.getincrementaldecoder("utf-8")()
    with path.open("rb") as file:
        try:
            while piece := file.read(PIECE // 4):
                is_ascii = piece.isascii() and not decoder.getstate()[0]
                text = "" if is_ascii else decoder.decode(piece)
                if b"\r" in piece or "\ufeff" in text or _NO_BREAK_SPACE in text:
                    return False
            decoder.decode(b"", final=True)
        except UnicodeDecodeError:
            return False
    return True
