"""What keeps other sites out: the content policy, the cookie and the checks on forms."""

import hmac
from collections.abc import Mapping
from urllib.parse import quote, urlsplit

from ...domain.problems import Forbidden
from ...store.access.sign_ins import LIFETIME

COOKIE = "tickwheel_sign_in"
# What `parts.guard` adds to a form.
FORM_FIELDS = ("token", "once")

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self';"
    " img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none';"
    " frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def cookie(token: str, headers: Mapping[str, str]) -> str:
    """The `Set-Cookie` value. An empty token removes the cookie."""
    seconds = int(LIFETIME.total_seconds()) if token else 0
    # A node speaks plain HTTP, so only the browser or a proxy can tell it of TLS.
    secure = any(
        headers.get(name, "").lower().startswith("https")
        for name in ("origin", "x-forwarded-proto")
    )
    # Lax, so that a link in an alert opens signed in. No GET changes anything.
    flags = "HttpOnly; SameSite=Lax; Secure" if secure else "HttpOnly; SameSite=Lax"
    return f"{COOKIE}={token}; Path=/ui; Max-Age={seconds}; {flags}"


def form_token(token: str, tenant: str) -> str:
    """Only pages made for this sign-in hold it, and every node works out the same.

    It names the tenant, which is then still known of a form whose sign-in has ended.
    """
    return f"{_signature(token)}_{tenant.encode().hex()}"


def is_form_of(given: str, token: str) -> bool:
    return hmac.compare_digest(given.partition("_")[0].encode(), _signature(token).encode())


def tenant_of(given: str) -> str:
    """What a form says of itself. That decides who is shown it, and never what is done."""
    try:
        return bytes.fromhex(given.partition("_")[2]).decode()
    except ValueError:
        return ""


def _signature(token: str) -> str:
    return hmac.new(token.encode(errors="replace"), b"form", "sha256").hexdigest()


def check_same_origin(headers: Mapping[str, str]) -> None:
    """For a form that has no token yet, or one that no longer counts."""
    if "sec-fetch-site" in headers:
        ours = headers["sec-fetch-site"] in ("same-origin", "none")
    elif "origin" in headers:
        host = headers["origin"].partition("://")[2]
        ours = host in (headers.get("host"), headers.get("x-forwarded-host"))
    else:
        ours = True  # not a browser
    if not ours:
        raise Forbidden(
            "this form was sent from another site, or through a proxy that does not pass on `Host`"
        )


def own_address(wanted: str) -> str:
    """Where to go after signing in: never to another site."""
    return quote(wanted, safe="/?&=%+:@") if wanted.startswith("/ui/") else "/ui/"


def address_of(path: str, query: bytes) -> str:
    """The router gives a path decoded, and without the slash at its end."""
    path = "/ui/" if path == "/ui" else quote(path, safe="/:@")
    return f"{path}?{query.decode(errors='replace')}" if query else path


def referring_page(headers: Mapping[str, str]) -> str:
    """The address of the page that a form was on, or nothing."""
    try:
        parts = urlsplit(headers.get("referer", ""))
    except ValueError:
        return ""
    if not parts.path.startswith("/ui/") or parts.path.startswith("/ui/sign-in"):
        return ""
    return own_address(f"{parts.path}?{parts.query}" if parts.query else parts.path)
