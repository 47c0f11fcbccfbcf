"""The checks that every request passes and the headers that every reply carries."""

import socket
from urllib.parse import urlsplit

from fastapi.exceptions import RequestValidationError
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from febris.errors import InputError, explained
from febris.web.access import Access, describe, is_loopback

HOOKS_PATH = "/cds-services"
SEND_JSON = "Send JSON, as Content-Type: application/json."

_HEADERS = {
    # Styles are inline because the pages share their templates with self-contained reports.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'unsafe-inline'; "
    "img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def refusal(path: str, error: Exception) -> Response:
    """An error in the form that the caller expects: FHIR's for a record system."""
    is_hook = path.startswith(HOOKS_PATH)
    invalid = 400 if is_hook else 422  # CDS clients know 400 and 412.
    match error:
        case HTTPException():
            status, cause = error.status_code, error.detail
        case RequestValidationError():
            status, cause = invalid, describe(error.errors())
        case InputError():
            status, cause = invalid, str(error)
        case OSError():  # such as a full disk
            status, cause = 503, f"Nothing was saved. {error.strerror or error}."
        case _:
            status, cause = 500, explained(error)
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    cause = cause.encode(errors="replace").decode()  # It may quote half of a surrogate pair.
    if not is_hook:
        return JSONResponse({"detail": cause}, status, headers)
    issue = {"severity": "error", "code": "processing", "details": {"text": cause}}
    return JSONResponse({"resourceType": "OperationOutcome", "issue": [issue]}, status, headers)


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access
        self._hooks_app = CORSMiddleware(
            app, access.cds_origins, allow_methods=["GET", "POST"], allow_headers=["Authorization"]
        )
        self._hosts = {access.public_host.lower()} - {"0.0.0.0", "::"}
        if not is_loopback(access.host):
            self._hosts.add(socket.gethostname().lower())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app = self._hooks_app if scope["path"].startswith(HOOKS_PATH) else self._app
        try:
            self._check(scope)
            await app(scope, self._limited(receive), send_with_headers)
        except ClientDisconnect:
            pass
        except Exception as error:
            await refusal(scope["path"], error)(scope, receive, send_with_headers)

    def _check(self, scope: Scope) -> None:
        headers = Headers(scope=scope)
        if not self._is_own_host(headers.get("host", ""), scope):
            raise HTTPException(400, "The Host header does not name this server.")
        if scope["method"] not in ("GET", "HEAD") and self._is_cross_site(headers, scope["path"]):
            raise HTTPException(403, "Requests from other sites are refused.")
        length = headers.get("content-length", "")
        self._check_size(int(length) if length.isdecimal() else 0)

    def _is_own_host(self, authority: str, scope: Scope) -> bool:
        try:
            host = urlsplit(f"//{authority}").hostname or ""
        except ValueError:
            return False
        reached_at = (scope.get("server") or [None])[0]
        is_ours = is_loopback(host) or host in self._hosts or host == reached_at
        return is_ours and not set(authority) & set("@/?#")

    def _is_cross_site(self, headers: Headers, path: str) -> bool:
        origin = headers.get("origin")
        if origin in self._access.cds_origins and path.startswith(HOOKS_PATH):
            return False
        if headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
            return True
        own = (f"http://{headers['host']}", f"https://{headers['host']}", self._access.url)
        return origin is not None and origin not in own

    def _check_size(self, size: int) -> None:
        if size > self._access.max_body_bytes:
            raise HTTPException(413, f"The request is over {self._access.max_body_mb:g} MB.")

    def _limited(self, receive: Receive) -> Receive:
        """Count the body as it comes, since a chunked one states no length."""
        size = 0

        async def limited_receive() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            self._check_size(size)
            return message

        return limited_receive
