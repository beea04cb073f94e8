"""The dashboard's HTTP responses, each under the content policy."""

from litestar.response.base import ASGIResponse

from . import guard


def html(body: bytes, status: int = 200, headers: dict[str, str] | None = None) -> ASGIResponse:
    headers = guard.HEADERS | (headers or {})
    return ASGIResponse(body=body, status_code=status, media_type="text/html", headers=headers)


def redirect(location: str, headers: dict[str, str] | None = None) -> ASGIResponse:
    headers = guard.HEADERS | {"Location": location} | (headers or {})
    return ASGIResponse(status_code=303, media_type="text/plain", headers=headers)
