"""Checks of single values: names, labels, payloads, and the parts of a webhook."""

import re
from array import array
from collections.abc import Mapping
from functools import lru_cache
from itertools import accumulate

from msgspec import json
from yarl import URL

from ..ids import as_uuid
from ..models import MASK, WEBHOOK
from ..problems import Invalid, Mistakes, TooLarge, as_key, quoted
from ..webhook.signing import PREFIX, key_of

MAX_NAME = 200
MAX_KEY = 200
MAX_TASK = 128
MAX_TEXT = 512
MAX_TARGET = 2048
MAX_LABELS = 16
MAX_LABEL_KEY = 63
MAX_LABEL_VALUE = 255
MAX_HEADER_BYTES = 16 * 1024
MAX_PAYLOAD_BYTES = 256 * 1024
MAX_NESTING = 64
SECRET_BYTES = range(24, 65)  # as Standard Webhooks has it
METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")

_NOT_IN_NAME = re.compile(r"[^A-Za-z0-9_.:@-]")
_NOT_IN_TASK = re.compile(r"[^A-Za-z0-9_.:-]")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_NOT_IN_TARGET = re.compile("[\0-\x1f\x7f\\\\\ud800-\udfff]")
_NOT_IN_HEADER = re.compile("[\0-\x08\n-\x1f\x7f\ud800-\udfff]")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_HOST = re.compile(r"(?=.{1,254}$)([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}\.?|\[[0-9a-f:.]+\]")
_OWN_HEADER = re.compile(
    "tickwheel-.*|webhook-(id|timestamp|signature)|idempotency-key|traceparent"
    "|host|content-length|transfer-encoding|connection|keep-alive|upgrade|expect|te|trailer"
)

# Maps opening brackets to +1 and closing ones to -1, as signed bytes.
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_STRUCTURE = bytes(byte for byte in range(256) if byte not in b'[{]}"')


def check_text(text: str, field: str, longest: int = MAX_TEXT) -> str:
    """Any text that Postgres can store."""
    if len(text) > longest:
        raise Invalid(
            f"`{field}` has {len(text):,} characters: use at most {longest:,}", field=field
        )
    if found := _UNSTORABLE.search(text):
        raise Invalid(
            f"`{field}` contains {quoted(found[0])}, which cannot be stored: remove it", field=field
        )
    return text


def check_name(text: str, field: str) -> str:
    """The name of a job, limit, alert or tenant."""
    name = _word(text, field, MAX_NAME, _NOT_IN_NAME, "_ . : @ -")
    if as_uuid(name):
        raise Invalid(
            f"`{field}` would be taken for an id: add a prefix, as in `order:{name}`", field=field
        )
    if name in ("batch", ".", ".."):
        raise Invalid(
            f"`{field}` cannot be `{name}`, which has a meaning in paths: choose another",
            field=field,
        )
    return name


def check_key(key: str | int, field: str) -> str:
    """Any text, kept as it is. A number, such as a customer's id, stands for its digits."""
    if key == "":
        raise Invalid(
            f"`{field}` is empty: give 1 to {MAX_KEY} characters, or null for none", field=field
        )
    return check_text(str(key), field, MAX_KEY)


def check_task(text: str, field: str) -> str:
    task = _word(text, field, MAX_TASK, _NOT_IN_TASK, "_ . : -")
    return WEBHOOK if task.lower() == WEBHOOK else task


def check_labels(labels: Mapping[str, str]) -> dict[str, str]:
    if len(labels) > MAX_LABELS:
        raise Invalid(
            f"there are {len(labels):,} `labels`: use at most {MAX_LABELS}", field="labels"
        )
    checked: dict[str, str] = {}
    found = Mistakes()
    for given, value in sorted(labels.items()):
        key = given.strip()
        try:
            if not 0 < len(key) <= MAX_LABEL_KEY or ":" in key or not key.isprintable():
                raise Invalid(
                    f"the key {quoted(given)} in `labels` must have 1 to {MAX_LABEL_KEY} printable"
                    " characters, and no colon"
                )
            if key in checked:
                raise Invalid(f"`labels` has the key {quoted(key)} twice: keep one")
            checked[key] = check_text(value.strip(), f"labels.{key}", MAX_LABEL_VALUE)
        except Invalid as problem:
            problem.field = f"labels.{as_key(given)}"
            found.add(problem)
    found.refuse()
    return checked


def parse_labels(filters: list[str]) -> dict[str, str]:
    """Reads `key:value` filters."""
    labels: dict[str, str] = {}
    for text in filters:
        key, colon, value = (part.strip() for part in text.partition(":"))
        if not colon:
            raise Invalid(
                f"`label` must be `key:value`, as in `team:billing`, not {quoted(text)}",
                field="label",
            )
        if labels.setdefault(key, value) != value:
            raise Invalid(
                f"`label` gives {quoted(key)} two values, and a job has one: keep one",
                field="label",
            )
    try:
        return check_labels(labels)
    except Invalid as problem:
        for error in problem.errors:
            error.field = "label"
        raise


def check_payload(payload: bytes) -> bytes:
    """`payload` is valid JSON text."""
    if (size := len(payload)) > MAX_PAYLOAD_BYTES:
        raise TooLarge(
            f"`payload` has {size:,} bytes, and the limit is {MAX_PAYLOAD_BYTES:,} (256 KiB):"
            " store the data elsewhere and send a reference",
            field="payload",
        )
    if size > 2 * MAX_NESTING and (depth := _nesting(payload)) > MAX_NESTING:
        raise Invalid(
            f"`payload` nests {depth} levels deep: flatten it to {MAX_NESTING} or fewer",
            field="payload",
        )
    return payload


def check_body(body: str) -> bytes:
    """Any text, as a JSON string. It is stored and carried so, and that is what is measured."""
    encoded = json.encode(body)
    if (size := len(encoded) - len('""')) > MAX_PAYLOAD_BYTES:
        raise TooLarge(
            f"`body` has {size:,} bytes as JSON writes it, and the limit is {MAX_PAYLOAD_BYTES:,}"
            " (256 KiB): store the data elsewhere and send a reference",
            field="body",
        )
    return encoded


def check_signing_secret(text: str, stored: str | None) -> str:
    """The mask stands for the `stored` secret. No message shows any of the text."""
    secret = text.strip()
    if secret == MASK:
        if stored is None:
            raise Invalid(
                f"`signingSecret` is `{MASK}`, which keeps the stored secret, but none is stored:"
                " send the real one",
                field="signingSecret",
            )
        return stored
    # The prefix has no backticks: a schedules file's errors hide quotations that resemble a secret.
    try:
        if not secret.startswith(PREFIX):
            fault = f"does not start with {PREFIX}"
        elif (size := len(key_of(secret))) in SECRET_BYTES:
            return secret
        else:
            fault = f"is too {'short' if size < SECRET_BYTES[0] else 'long'}, at {size:,} bytes"
    except ValueError:
        fault = f"is not base64 after {PREFIX}"
    raise Invalid(
        f"`signingSecret` {fault}: give {PREFIX} and {SECRET_BYTES[0]} to {SECRET_BYTES[-1]}"
        " random bytes in base64, such as `openssl rand -base64 32` prints",
        field="signingSecret",
    )


def check_target(url: str) -> tuple[str, str]:
    """The URL, and its host in lower-case ASCII, with the port if one was given."""
    return _target(check_text(url.strip(), "target", MAX_TARGET))


def check_method(text: str) -> str:
    if (method := text.strip().upper()) not in METHODS:
        raise Invalid(
            f"`method` must be one of {', '.join(METHODS)}, not {quoted(text)}", field="method"
        )
    return method


def check_headers(headers: Mapping[str, str], stored: Mapping[str, str]) -> dict[str, str]:
    """A masked value stands for the `stored` one. No message shows a value: it may be secret."""
    known = {name.lower(): value for name, value in stored.items()}
    checked: dict[str, str] = {}
    seen = set()
    size = 0
    mistakes = Mistakes()
    for given, text in sorted(headers.items()):
        name, value = given.strip(), text.strip(" \t")
        key = name.lower()
        try:
            if not _HEADER_NAME.fullmatch(name):
                raise Invalid(
                    f"{quoted(given)} in `headers` is no header name: use letters, digits, -"
                )
            if _OWN_HEADER.fullmatch(key):
                raise Invalid(f"Tickwheel sets {quoted(name)} itself: remove it from `headers`")
            if key in seen:
                raise Invalid(f"`headers` has {quoted(name)} twice: keep one")
            seen.add(key)
            if value == MASK:
                if key not in known:
                    raise Invalid(
                        f"{quoted(name)} in `headers` is `{MASK}`, which keeps the stored value,"
                        " but none is stored: send the real value"
                    )
                value = known[key]
            if found := _NOT_IN_HEADER.search(value):
                raise Invalid(
                    f"{quoted(name)} in `headers` contains {quoted(found[0])}: remove that"
                )
        except Invalid as problem:
            problem.field = f"headers.{as_key(given)}"
            mistakes.add(problem)
            continue
        size += len(name) + len(value.encode())
        if size > MAX_HEADER_BYTES:
            detail = "`headers` exceed 16 KiB in all: move the data to `payload`"
            mistakes.add(TooLarge(detail, field="headers"))
            break
        checked[name] = value
    mistakes.refuse()
    return checked


def _nesting(text: bytes) -> int:
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    outside_strings = unescaped.translate(_STEPS, _NOT_STRUCTURE).split(b'"')[::2]
    return max(accumulate(array("b", b"".join(outside_strings))), default=0)


def _word(text: str, field: str, longest: int, refused: re.Pattern[str], signs: str) -> str:
    word = text.strip()
    if not 0 < len(word) <= longest:
        raise Invalid(f"`{field}` has {len(word):,} characters: use 1 to {longest}", field=field)
    if found := refused.search(word):
        raise Invalid(
            f"`{field}` {quoted(word)} contains {quoted(found[0])}:"
            f" use only ASCII letters, digits and `{signs}`",
            field=field,
        )
    return word


@lru_cache(maxsize=1024)
def _target(url: str) -> tuple[str, str]:
    # The parser is the one that sends the request, so the two never disagree about the host.
    example = "as in `https://example.com/hook`"
    if found := _NOT_IN_TARGET.search(url):
        raise Invalid(
            f"`target` contains {quoted(found[0])}: remove or percent-encode it", field="target"
        )
    if not url[:8].lower().startswith(("http://", "https://")):
        raise Invalid(
            f"`target` must start with `https://` or `http://`, {example}", field="target"
        )
    try:
        parsed = URL(url)
        host, port = (parsed.host_subcomponent or "").lower(), parsed.explicit_port
    except (ValueError, IndexError):
        raise Invalid(
            f"`target` has no valid host and port: write it {example}", field="target"
        ) from None
    if not _HOST.fullmatch(host) or port == 0:
        raise Invalid(f"`target` has no valid host and port: write it {example}", field="target")
    if parsed.raw_user is not None or parsed.raw_password is not None:
        raise Invalid(
            "`target` contains a user or password, which anyone who reads the job would see:"
            " send them as an `Authorization` entry in `headers`",
            field="target",
        )
    return url, host if port is None else f"{host}:{port}"
