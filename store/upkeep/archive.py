"""Writes a day of history as compressed JSON Lines, to a folder or an S3-compatible store.

A day is cut into parts, `<namespace>/<date>/runs-00001.jsonl.gz` and so on, each written whole or
not at all. The same rows always make the same parts, so a second try just replaces the first's.
"""

import asyncio
import gzip
import os
import secrets
from collections.abc import AsyncIterable, Callable, Sequence
from datetime import date
from itertools import starmap
from pathlib import Path
from urllib.parse import unquote, urlsplit

from msgspec import json

from ...config.settings import Settings
from ...domain.models import Run
from ...domain.problems import Invalid, Unavailable
from ..jobs.runs import StoredRun
from ..notes.details import DetailedRun, RunDetails

PART_BYTES = 32 * 1024 * 1024  # before compression

# In JSON a line break can only be white space.
_ONE_LINE = bytes.maketrans(b"\r\n", b"  ")


class Archive:
    def __init__(self, settings: Settings, view: Callable[[StoredRun, RunDetails], Run]) -> None:
        """`view` makes of a row the run that the API shows."""
        self._place = _place(settings.archive_url or "")
        self._namespace = settings.namespace
        self._view = view

    async def write(self, day: date, pages: AsyncIterable[Sequence[DetailedRun]]) -> None:
        """Returns once every row is stored durably. Raises `Unavailable` if one is not."""
        part, number = bytearray(), 1
        async for page in pages:
            part += b"".join(starmap(self._line, page))
            if len(part) >= PART_BYTES:
                await self._put(day, number, part)
                part, number = bytearray(), number + 1
        if part:
            await self._put(day, number, part)

    def _line(self, row: StoredRun, details: RunDetails) -> bytes:
        run = json.encode(self._view(row, details)).translate(_ONE_LINE)
        return b'{"tenant":%s,%s\n' % (json.encode(row.tenant), run[1:])

    async def _put(self, day: date, number: int, part: bytearray) -> None:
        content = await asyncio.to_thread(gzip.compress, part, 6, mtime=0)
        await self._place.put(f"{self._namespace}/{day}/runs-{number:05}.jsonl.gz", content)


class _Folder:
    def __init__(self, root: Path) -> None:
        self._root = root

    async def put(self, name: str, content: bytes) -> None:
        try:
            await asyncio.to_thread(self._write, self._root / name, content)
        except OSError as error:
            raise Unavailable(f"cannot write to the archive: {error}") from error

    def _write(self, path: Path, content: bytes) -> None:
        # The root is never made: if its volume is not mounted, history would land on another disk.
        folders = (path.parent.parent, path.parent)
        for folder in folders:
            folder.mkdir(exist_ok=True)
        draft = path.with_name(f".{secrets.token_hex(8)}.draft")
        try:
            with draft.open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        for folder in (self._root, *folders):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


class _Bucket:
    """The endpoint, region and credentials come from the usual `AWS_*` variables."""

    def __init__(self, bucket: str, prefix: str) -> None:
        try:
            from obstore.exceptions import BaseError
            from obstore.store import S3Store
        except ImportError:
            raise Invalid("an s3:// archive needs the `s3` extra: install tickwheel[s3]") from None
        try:
            self._store = S3Store(bucket, prefix=prefix or None)
        except (BaseError, ValueError) as error:
            raise Invalid(f"cannot use the S3 archive: {_gist(error)}") from None

    async def put(self, name: str, content: bytes) -> None:
        try:
            await self._store.put_async(name, content, use_multipart=False)
        except Exception as error:  # obstore raises built-in errors as well as its own
            raise Unavailable(f"cannot write to the archive: {_gist(error)}") from error


def _gist(error: Exception) -> str:
    """obstore follows its message with a dump of the whole error."""
    return " ".join(str(error).partition("\n\nDebug source:")[0].split())


def _place(url: str) -> _Folder | _Bucket:
    advice = "TICKWHEEL_ARCHIVE_URL must be a folder's path, file:///folder or s3://bucket/prefix"
    if "://" not in url:
        return _Folder(Path(url).expanduser().absolute())
    try:
        parts = urlsplit(url)
    except ValueError:
        raise Invalid(advice) from None
    if parts.query or parts.fragment or "@" in parts.netloc or ":" in parts.netloc:
        raise Invalid(f"{advice}; an endpoint and credentials go into AWS_* variables")
    if parts.scheme == "file" and parts.path and parts.netloc in ("", "localhost"):
        return _Folder(Path(unquote(parts.path)))
    if parts.scheme == "s3" and parts.netloc:
        return _Bucket(parts.netloc, parts.path.strip("/"))
    raise Invalid(advice)
