"""Access control: only a local browser that has the token is served, and only from these pages."""

import re
import secrets

from flask import Response, abort, g, request

_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?", re.IGNORECASE)
_COOKIE = "eltkit"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class AccessGuard:
    """Checks each request's host, origin, token and form key, and sets the security headers of each response."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.token, self.form_key, self._session = (secrets.token_urlsafe(24) for _ in range(3))
        # Browsers send a cookie to every port of its host, but only under its path. No other server can guess this one.
        self.prefix = f"/{secrets.token_urlsafe(12)}"
        self._tickets: set[str] = set()

    def ticket(self) -> str:
        """A token that works once. It goes on the browser's command line, which other users can read."""
        self._tickets.add(ticket := secrets.token_urlsafe(24))
        return ticket

    def authenticate(self) -> None:
        # Another site's name can be made to resolve to loopback. The port is free, for the sake of SSH tunnels.
        if not _OWN_HOST.fullmatch(host := request.headers.get("Host", "")):
            abort(403, "eltkit answers only to 127.0.0.1 and localhost.")
        origin, site = request.headers.get("Origin"), request.headers.get("Sec-Fetch-Site", "none")
        if origin not in (None, f"http://{host}") or site not in ("none", "same-origin"):
            abort(403, "Requests from other sites are refused. Paste the address into the browser.")
        token = request.args.get("token", "")
        g.has_token = _same(token, self.token) or self._spend(token)
        if not g.has_token and not _same(request.cookies.get(_COOKIE, ""), self._session):
            abort(403, "Open the address that eltkit ui printed, with its token. Each start has a new one.")
        g.authenticated = True

    def check_form_key(self) -> None:
        if not _same(request.form.get("key", ""), self.form_key):
            abort(403, "This form did not come from this run of eltkit ui. Open its page again.")

    def add_headers(self, response: Response) -> Response:
        response.headers.update(_HEADERS)
        if request.endpoint != "static":
            response.headers["Cache-Control"] = "no-store"
        if g.get("has_token"):
            response.set_cookie(_COOKIE, self._session, path=self.prefix, httponly=True, samesite="Strict")
        return response

    def _spend(self, ticket: str) -> bool:
        try:
            self._tickets.remove(ticket)
        except KeyError:
            return False
        return True


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())
