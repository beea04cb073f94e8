"""What a webhook may send, but its receiver will hardly read as it was meant."""

import re

from ..jobs.definition import Definition

_CHARSET = re.compile(r';\s*charset\s*=\s*"?([^\s";]+)')
_UTF8 = re.compile("utf[-_]?8")
_UNLIKE_ASCII = re.compile("utf[-_]?(16|32)|ucs")


def content_warnings(job: Definition) -> list[str]:
    """None quotes the Content-Type, since no header's value is ever shown."""
    if not (job.headers and job.payload.startswith(b'"')):
        return []
    kind = next((v.lower() for k, v in job.headers.items() if k.lower() == "content-type"), None)
    if kind is None:
        return []
    if not job.payload_is_body:
        if "json" in kind.partition(";")[0]:
            return []
        return [
            "`payload` is sent as JSON, with its quotes and escapes, though the Content-Type is"
            " not JSON: to send the text as it is, give it as `body`"
        ]
    named = _CHARSET.search(kind)
    if not named or _UTF8.fullmatch(named[1]):
        return []
    if job.payload.isascii() and not _UNLIKE_ASCII.match(named[1]):
        return []
    return [
        "`body` is sent as UTF-8, though the Content-Type names another charset:"
        " write `charset=utf-8` there"
    ]
