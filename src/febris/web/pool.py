"""Decisions on every core.

Whatever changes stays in the server's own process: sign-in, the ward and the counts of feedback. A
pooled route needs only its request, the tools and the log, so any helper process can answer it.
"""

import asyncio
import gc
import pickle
import re
import threading
from collections.abc import Callable, Coroutine, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from queue import Empty, LifoQueue
from typing import Annotated, Any, NamedTuple, get_type_hints

import msgspec
from fastapi import Depends, Request
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.responses import HTMLResponse, Response
from threadpoolctl import threadpool_limits

from febris.display.console import warn
from febris.errors import InputError
from febris.io.workers import Ask, helper_process, worker_count
from febris.sepsis.advice.page import advice_html
from febris.sources.fhir.documents import parsed_json
from febris.web.access import Access, describe
from febris.web.examples import SepsisExample
from febris.web.guard import SEND_JSON, refusal
from febris.web.tools import Tools

_JSON_TYPE = re.compile(r"(?i)application/([\w.-]+\+)?json\s*(;|$)")
_MOST_WAITING = 100
_HELPER_LOST = (OSError, EOFError, ValueError, pickle.UnpicklingError)


class Context(NamedTuple):
    tools: Tools
    access: Access
    may_wait: bool = False  # for another server


class MustWait(Exception):
    """The request is begun again in a thread of its own, where waiting stalls nothing else."""


Pooled = Annotated[Context, Depends(lambda: None)]  # `PooledRoute` passes it.
Task = Callable[[Context], Response | None]


class PooledRoute(APIRoute):
    """Its function takes the body and `Pooled`, and gives HTML or what is to be sent as JSON."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        function = getattr(self.endpoint, "func", self.endpoint)  # It may be a `partial`.
        shape = get_type_hints(function)["body"]

        async def handle(request: Request) -> Response:
            path, body = request.scope["path"], await request.body()
            if not _JSON_TYPE.match(request.headers.get("content-type", "")):
                raise HTTPException(415, SEND_JSON)
            pool: Pool = request.app.state.pool
            return await pool.run(partial(_respond, self.endpoint, shape, path, body))

        return handle


def _respond(
    endpoint: Callable[..., Any], shape: type[BaseModel], path: str, body: bytes, context: Context
) -> Response | None:
    try:
        answer = endpoint(_validated(body, shape), context)
        if isinstance(answer, str):
            return HTMLResponse(answer)
        return Response(msgspec.json.encode(answer, enc_hook=float), media_type="application/json")
    except MustWait:
        return None
    except Exception as error:
        return refusal(path, error)


def _validated(body: bytes, shape: type[BaseModel]) -> BaseModel:
    try:
        decode = getattr(shape, "decode", parsed_json)
        return shape.model_validate(decode(body, "The body"))
    except ValidationError as error:
        raise InputError(describe(error.errors(), "body")) from None


class Pool:
    def __init__(self, tools: Tools, access: Access) -> None:
        self._context, self._cores = Context(tools, access), worker_count()
        self._helpers, self._idle = ExitStack(), LifoQueue[Ask]()
        self._computing = ThreadPoolExecutor(self._cores)
        self._waiting = ThreadPoolExecutor(_MOST_WAITING)

    async def run(self, task: Task) -> Response:
        reply = await asyncio.wrap_future(self._computing.submit(self._compute, task))
        if reply is None:
            context = self._context._replace(may_wait=True)
            reply = await asyncio.wrap_future(self._waiting.submit(task, context))
        assert reply is not None
        return reply

    def _compute(self, task: Task) -> Response | None:
        """In a helper or, while none is ready, here."""
        try:
            ask = self._idle.get_nowait()
            reply: Response | None = ask(self._job, [task])[0]
            self._idle.put(ask)
            return reply
        except _HELPER_LOST:
            warn("A helper process has ended, and another is starting.")
            with suppress(OSError):  # Without memory for one, the server goes on alone.
                self._start(1)
        except Empty:
            pass
        return task(self._context)

    @contextmanager
    def with_helpers(self) -> Iterator[None]:
        """One for each core."""
        context = self._context._replace(tools=self._context.tools.for_helpers())
        self._job = pickle.dumps(partial(_do, context))
        with self._helpers:
            self._start(self._cores if self._cores > 1 else 0)
            yield

    def _start(self, count: int) -> None:
        """They load their code one by one, which leaves a core for requests."""
        helpers = [self._helpers.enter_context(helper_process()) for _ in range(count)]

        def warm_up_all() -> None:
            for ask in helpers:
                with suppress(*_HELPER_LOST):  # as when the server is stopped meanwhile
                    ask(self._job, [partial(_warm_up, self._context.tools.examples)])
                    self._idle.put(ask)

        threading.Thread(target=warm_up_all).start()


def _do(context: Context, task: Task) -> Response | None:
    return task(context)


def _warm_up(examples: Sequence[SepsisExample], context: Context) -> None:
    threadpool_limits(1)  # Each core has a helper already.
    context.tools.warm_up(examples)
    for _, record, at in examples[:1]:
        advice_html(context.tools.advise(record, at))
    gc.freeze()
