"""A file that a person wrote, and the mistakes found in it."""

import re
import sys
from pathlib import Path

from ...domain.problems import Invalid
from ...domain.reading.encoding import as_text
from .slips import slips_in

STDIN = "-"
# What `surrogateescape` makes of bytes that are not UTF-8.
NOT_UTF8 = re.compile("[\udc80-\udcff]")


class Source:
    """The text has `\\n` for every kind of line end, and no byte order mark."""

    def __init__(self, name: str, content: bytes) -> None:
        self.name = name
        try:
            text = as_text(content, "surrogateescape")
        except UnicodeDecodeError:
            raise Invalid(f"{name} is not text: save it as UTF-8") from None
        self.text = re.sub(r"\r*\n|\r", "\n", text)
        self._mistakes: dict[tuple[int, str], None] = {}

    @classmethod
    def read(cls, path: str) -> "Source":
        if path == STDIN:
            return cls("<stdin>", sys.stdin.buffer.read())
        try:
            return cls(path, Path(path).read_bytes())
        except OSError as error:
            raise Invalid(f"cannot read {path}: {error.strerror}") from None

    def at(self, line: int, text: str) -> str:
        return f"{self.name}:{line}: {text}"

    def mistake(self, line: int, text: str) -> None:
        self._mistakes[line, text] = None

    def check(self) -> None:
        """Raises one problem that lists every mistake so far."""
        if self._mistakes:
            raise self.refusal()

    def refusal(self) -> Invalid:
        found = sorted([*slips_in(self.text), *self._mistakes], key=lambda mistake: mistake[0])
        count = "a mistake" if len(found) == 1 else f"{len(found):,} mistakes"
        lines = [f"{self.name} has {count}", *(self.at(*mistake) for mistake in found)]
        return Invalid("\n".join(lines), code="invalid_file")
