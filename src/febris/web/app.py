"""The routes and the guards put together, and listening on a port."""

import gc
import socket
import ssl
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path

import uvicorn
from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse, Response
from starlette.staticfiles import StaticFiles

from febris.display.console import stderr, warn
from febris.errors import InputError
from febris.web import api, immune_page, sepsis_page, ward_page
from febris.web.access import Access
from febris.web.guard import SEND_JSON, Guard, refusal
from febris.web.hooks.routes import hooks_router
from febris.web.pool import Pool
from febris.web.signin import Gate, Trust
from febris.web.tools import Tools


def create_app(tools: Tools | None = None, access: Access | None = None) -> FastAPI:
    tools, access = tools or Tools(), access or Access()
    access.check()
    app = FastAPI(
        title="febris",
        version=version("febris"),
        description="Antibiotic advice in sepsis, and the risk of primary immunodeficiency. "
        "Research software that has not been clinically validated.",
        # FastAPI's own pages load scripts from outside.
        docs_url=None,
        redoc_url=None,
    )
    app.state.tools, app.state.pool = tools, Pool(tools, access)
    app.state.alias_key = ward_page.alias_key(access, tools.ward_source)
    bearer = [Depends(HTTPBearer(auto_error=False))] if access.secrets else []  # for OpenAPI
    pages = (sepsis_page.pooled, sepsis_page.router, immune_page.router)
    for router in (api.pooled, ward_page.router, api.router, *pages):
        app.include_router(router, dependencies=bearer)
    first_page = "/sepsis" if tools.cohort and not tools.ward_source else "/ward"
    app.get("/", include_in_schema=False)(lambda: RedirectResponse(first_page))
    app.include_router(hooks_router(tools))
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for kind in (HTTPException, InputError, RequestValidationError, OSError):
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(Gate, access=access, trust=Trust(access.issuers))
    app.add_middleware(Guard, access=access)  # The last to be added is the first to be passed.
    return app


def _refuse(request: Request, error: Exception) -> Response:
    is_json = "json" in request.headers.get("content-type", "json")
    if isinstance(error, RequestValidationError) and not is_json:
        error = HTTPException(415, SEND_JSON)
    return refusal(request.url.path, error)


def serve(tools: Tools, access: Access, port: int) -> None:
    """Answer requests until interrupted. Port 0 takes any free port."""
    settings = uvicorn.Config(
        app := create_app(tools, access),
        access_log=False,  # A caller may put anything in an address.
        log_level="warning",
        server_header=False,
        ws="none",
        ssl_certfile=access.certificate,
        ssl_keyfile=access.private_key,
    )
    try:
        settings.load()
    except (ssl.SSLError, FileNotFoundError) as error:
        raise InputError(f"The certificate or its private key cannot be used: {error}.") from error
    tools.warm_up()
    gc.freeze()  # A long record is many small objects, and each collection would walk the tables.
    family = socket.AF_INET6 if ":" in access.host else socket.AF_INET
    try:
        listener = socket.create_server((access.host, port), family=family)
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on port {port}: {error}. Try another --port.") from error
    # Accepted connections inherit this; without it each reply waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    host = f"[{access.host}]" if family == socket.AF_INET6 else access.host
    scheme = "https" if access.certificate else "http"
    address = access.url or f"{scheme}://{host}:{listener.getsockname()[1]}"
    if access.is_exposed and not address.startswith("https"):
        warn("Tokens and patients' data will cross the network unencrypted. Set up TLS.")
    stderr.print(f"febris is ready at {address} (Ctrl+C stops it)")
    following = tools.ward.following() if tools.ward_source else nullcontext()
    with listener, following, app.state.pool.with_helpers():
        uvicorn.Server(settings).run([listener])
