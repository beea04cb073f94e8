"""What keeps other sites out: the content policy, the cookie and the checks on forms."""

import hmac
from collections.abc import Mapping
from urllib.parse import quote

from ...domain.problems import Forbidden
from ...store.access.sign_ins import LIFETIME

COOKIE = "tickwheel_sign_in"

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


def form_token(token: str) -> str:
    """Only pages made for this sign-in hold it, and every node works out the same."""
    return hmac.new(token.encode(errors="replace"), b"form", "sha256").hexdigest()


def check_form_token(given: str, token: str) -> None:
    if not hmac.compare_digest(given.encode(), form_token(token).encode()):
        raise Forbidden("this form is from another site or an earlier sign-in: reload the page")


def check_same_origin(headers: Mapping[str, str]) -> None:
    """For the sign-in form, which has no token yet."""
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
