"""Authentication, before any route: a token or a proxy for users, a signed JWT for CDS Hooks.

It leaves the user's name in `request.state.user`, or None for the shared token.
"""

import asyncio
import getpass
import hmac
import secrets
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qs, quote

import jwt
from pydantic import SecretStr
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from febris.display.pages import render
from febris.errors import InputError
from febris.io.text_files import open_text
from febris.web.access import Access, Issuer
from febris.web.guard import HOOKS_PATH

_COOKIE = "febris_signed_in"
_VISIBLE_COOKIE = "febris_can_sign_out"  # tells the pages to show the button
_PROXY_HEADER = "X-Febris-Proxy"
_SIGNED_IN_SECONDS = 12 * 3600
# The standard forbids `none` and the symmetric algorithms.
_ALGORITHMS = [f"{family}{bits}" for family in ("ES", "RS", "PS") for bits in (256, 384, 512)]
_CLOCK_SKEW_SECONDS = 30
# A nonce is remembered until its token expires, so tokens may not last for ever.
_LONGEST_LIFE_SECONDS = 24 * 3600


class _Identity(NamedTuple):
    name: str | None


class Gate:
    def __init__(self, app: ASGIApp, access: Access, trust: "Trust") -> None:
        self._app = app
        self._access = access
        self._trust = trust
        self._cookie_key = jwt.Key.from_secret(secrets.token_bytes(32), "HS256")
        self._signed_out: dict[str, float] = {}  # by when each of these sessions would have ended

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        reply = await self._stop(Request(scope, receive)) if scope["type"] == "http" else None
        await (reply or self._app)(scope, receive, send)

    async def _stop(self, request: Request) -> Response | None:
        """What to answer instead of the route, if anything."""
        path = request.scope["path"]
        if path.startswith(HOOKS_PATH):
            # A server that asks anyone for credentials asks record systems too.
            if self._access.secrets or self._access.issuers:
                # Not in the pages' threads, since an issuer's keys may be slow to fetch.
                await asyncio.to_thread(self._verify, request)
            return None
        is_post = request.method == "POST"
        wants_page = "text/html" in request.headers.get("accept", "")
        if is_post and path == "/sign-out":
            return self._sign_out(request)
        is_form = "form-urlencoded" in request.headers.get("content-type", "")
        if is_post and (path == "/sign-in" or (is_form and wants_page and self._access.secrets)):
            return await self._sign_in(request)
        if identity := self._identity(request):
            request.state.user = identity.name
            return None
        if wants_page:
            return _sign_in_page(refused=False)
        how = "Sign in by loading the page again, or send the token as 'Authorization: Bearer ...'."
        raise HTTPException(401, how)

    def _verify(self, request: Request) -> None:
        if not _bearer(request):
            raise HTTPException(401, "Send a JWT from an allowed issuer as a bearer token.")
        base = self._access.url or str(request.base_url).rstrip("/")
        self._trust.verify(_bearer(request), base + request.scope["path"])

    def _identity(self, request: Request) -> _Identity | None:
        proxy, headers = self._access.proxy, request.headers
        if proxy and _matches(headers.get(_PROXY_HEADER, ""), proxy.secret):
            # Two such headers would mean that the proxy has passed on one of the caller's own.
            names = headers.getlist(proxy.user_header)
            name = names[0].encode("latin-1").decode(errors="replace") if len(names) == 1 else ""
            return _Identity(name.strip()) if name.strip() else None
        if holder := self._holder_of(_bearer(request)):
            return holder
        claims = self._session(request)
        return _Identity(claims["name"]) if claims else None

    def _holder_of(self, token: str) -> _Identity | None:
        if not self._access.secrets:  # Only this machine is served.
            return _Identity(_account_name())
        for user in self._access.users:
            if _matches(token, user.token):
                return _Identity(user.name)
        return _Identity(None) if _matches(token, self._access.token) else None

    def _session(self, request: Request) -> dict[str, Any] | None:
        try:
            claims = jwt.decode(request.cookies.get(_COOKIE, ""), self._cookie_key)
        except jwt.PyJWTError:
            return None
        return None if claims["jti"] in self._signed_out else claims

    async def _sign_in(self, request: Request) -> Response:
        form = parse_qs((await request.body()).decode(errors="replace"))
        if not (identity := self._holder_of(form.get("token", [""])[0].strip())):
            return _sign_in_page(refused=True)
        # With two slashes a path would name another server.
        page = quote(request.scope["path"].lstrip("/"))
        reply = RedirectResponse("/" if page in ("sign-in", "sign-out") else f"/{page}", 303)
        ends = int(time.time()) + _SIGNED_IN_SECONDS
        claims = {"name": identity.name, "exp": ends, "jti": secrets.token_hex()}
        is_secure = (self._access.url or request.url.scheme).startswith("https")
        session = jwt.encode(claims, self._cookie_key)
        reply.set_cookie(_COOKIE, session, httponly=True, samesite="strict", secure=is_secure)
        reply.set_cookie(_VISIBLE_COOKIE, "yes", samesite="strict", secure=is_secure)
        return reply

    def _sign_out(self, request: Request) -> Response:
        """A copy of the cookie stops working too."""
        if claims := self._session(request):
            now = time.time()
            self._signed_out = {name: end for name, end in self._signed_out.items() if end > now}
            self._signed_out[claims["jti"]] = claims["exp"]
        reply = RedirectResponse("/", 303, {"Clear-Site-Data": '"storage"'})
        reply.delete_cookie(_COOKIE)
        reply.delete_cookie(_VISIBLE_COOKIE)
        return reply


def _sign_in_page(refused: bool) -> Response:
    page = render("web_sign_in.html", refused=refused)
    return HTMLResponse(page, 401, {"WWW-Authenticate": "Bearer"})


def _matches(given: str, secret: SecretStr | None) -> bool:
    held = secret and secret.get_secret_value()
    return bool(held) and hmac.compare_digest(given.encode(), str(held).encode())


def _account_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # as in a container, whose account may have no name
        return "local user"


def _bearer(request: Request) -> str:
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    return credentials.strip() if scheme.lower() == "bearer" else ""


class Trust:
    """In a CDS client: a signed JWT from an allowed issuer, good for one call."""

    def __init__(self, issuers: Iterable[Issuer]) -> None:
        self._keys = {issuer.iss: _key_finder(issuer.keys) for issuer in issuers}
        self._used: dict[tuple[str, str], float] = {}
        self._sweep_at = 0.0
        self._lock = threading.Lock()

    def verify(self, token: str, endpoint: str) -> None:
        """Keys come only from the configured place: a token's own `jku` is never followed."""
        try:
            unverified = jwt.decode_complete(token, options={"verify_signature": False})
            issuer, key_id = unverified["payload"].get("iss"), unverified["header"].get("kid")
            if not isinstance(issuer, str) or issuer not in self._keys:
                raise jwt.InvalidIssuerError("its issuer is not on the list")
            claims = jwt.decode(
                token,
                self._keys[issuer](key_id),
                _ALGORITHMS,
                audience=endpoint,
                leeway=_CLOCK_SKEW_SECONDS,
                options={"require": ["iss", "aud", "exp", "iat", "jti"]},
            )
            self._spend(issuer, claims["jti"], float(claims["exp"]))
        except KeyError as error:
            raise HTTPException(401, "The JWT is refused: its kid names no known key.") from error
        except jwt.PyJWTError as error:
            raise HTTPException(401, f"The JWT is refused: {error}.") from error

    def _spend(self, issuer: str, nonce: str, expiry: float) -> None:
        now = time.time()
        if expiry > now + _LONGEST_LIFE_SECONDS:
            raise jwt.InvalidTokenError("it expires more than a day from now")
        with self._lock:
            if now > self._sweep_at:
                self._used = {key: until for key, until in self._used.items() if until > now}
                self._sweep_at = now + _CLOCK_SKEW_SECONDS
            if (issuer, nonce) in self._used:
                raise jwt.InvalidTokenError("its jti has been used before")
            self._used[issuer, nonce] = expiry + _CLOCK_SKEW_SECONDS


def _key_finder(place: str) -> Callable[[str], jwt.PyJWK]:
    if place.startswith(("https://", "http://")):
        return jwt.PyJWKClient(place, timeout=5).get_signing_key
    try:
        with open_text(Path(place)) as text:
            return jwt.PyJWKSet.from_json(text.read()).__getitem__
    except OSError as error:
        raise InputError(f"The keys {place} cannot be read: {error.strerror}.") from error
    except (jwt.PyJWTError, ValueError, AttributeError) as error:
        raise InputError(f"{place} is not a JWK Set of public keys: {error}") from error
