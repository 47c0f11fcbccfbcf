"""One patient's resources, from the prefetch or the caller's FHIR server, and what they lack."""

import re
import ssl
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

import httpx
import msgspec
from starlette.exceptions import HTTPException

from febris.errors import InputError
from febris.io.typed import Unwanted, Words
from febris.site import Site
from febris.sources.fhir import resources as fhir
from febris.sources.fhir.documents import parsed_page
from febris.web.hooks.messages import Call
from febris.web.pool import Context, MustWait

_PATIENT_TOKEN = "{{context.patientId}}"
_SECONDS_TO_FETCH = 10
_REQUESTS_AT_ONCE = 6
_MOST_LOOKED_UP = 200
_LOOKED_UP = ("Medication", "Observation", "Specimen", "Location")
# The system's own authorities, among which a hospital's is likely to be.
_trusted = cache(ssl.create_default_context)
_REFUSALS = {
    400: "the fhirServer refused the search",
    401: "the fhirServer refused the access token, so the sign-in may have expired",
    403: "the fhirServer did not permit it",
    404: "the fhirServer does not have it",
}

# Without a required answer there is no advice. The card names a wanted one that is lacking, and not
# an extra one, which few servers give.
Need = Literal["required", "wanted", "extra"]
_Answer = tuple[fhir.Page, bytes]  # with its text


def _template(query: str, _site: object) -> str:
    if not re.match(r"[A-Z][A-Za-z]+[?/]", query) or _PATIENT_TOKEN not in query:
        raise Unwanted(f"a search for one patient, such as Flag?patient={_PATIENT_TOKEN}")
    return query


@dataclass(frozen=True)
class Query:
    key: str
    query: Annotated[str, _template]
    sepsis: Need | None = None
    immune: Need | None = None
    shows: str = ""
    accepted_warning: Words | None = None  # one that the site has found to hide nothing of use

    @property
    def resource_type(self) -> str:
        return re.split(r"[?/]", self.query)[0]


@lru_cache
def queries(tool: str, site: Site) -> list[tuple[Query, Need]]:
    """What a tool asks a record system for. The required searches are those of US Core."""
    rows = site.table("fhir_queries", Query)
    return [(row, need) for row in rows if (need := getattr(row, tool))]


class Gap(NamedTuple):
    """Something that could not be seen."""

    sentence: str
    is_grave: bool  # Having no card would then mislead.


class Incomplete(HTTPException):
    def __init__(self, cause: str) -> None:
        super().__init__(412, f"{cause}. febris gives no advice without it.")


class _Unavailable(Exception):
    """Its text says why something could not be fetched, and holds no patient's data."""


class RecordSystem:
    """Its FHIR server is asked only if the site has listed it."""

    def __init__(self, call: Call, context: Context) -> None:
        self._call, self._base = call, (call.fhir_server or "").rstrip("/")
        self._is_listed = self._base in context.access.fhir_servers
        self._bytes_left = context.access.max_body_bytes
        self._deadline = time.monotonic() + _SECONDS_TO_FETCH
        self._client = None
        if self._is_listed and context.may_wait:
            headers = {"Accept": "application/fhir+json"}
            if call.fhir_authorization:
                headers["Authorization"] = f"Bearer {call.fhir_authorization.access_token}"
            # Redirects are not followed: they could lead off the list.
            self._client = httpx.Client(headers=headers, verify=_trusted(), follow_redirects=False)

    def close(self) -> None:
        if self._client:
            self._client.close()

    def search(self, tool: str, site: Site) -> tuple[list[fhir.Resource], list[Gap]]:
        answers = self._each(lambda asked: self._answer(*asked), queries(tool, site))
        return [one for found, _ in answers for one in found], [gap for _, gap in answers if gap]

    def look_up(self, references: Iterable[str]) -> list[fhir.Resource]:
        """Those of the resources that the server will give."""

        def fetched(reference: str) -> list[fhir.Resource]:
            with suppress(_Unavailable):
                return parsed_page(*self._fetch(reference), "fhirServer")
            return []

        wanted = sorted(one for one in references if any(f"{kind}/" in one for kind in _LOOKED_UP))
        found = self._each(fetched, wanted[:_MOST_LOOKED_UP])
        return [one for some in found for one in some if one.resource_type in _LOOKED_UP]

    def _each(self, work: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
            return list(threads.map(work, items) if self._client else map(work, items))

    def _answer(self, query: Query, need: Need) -> tuple[list[fhir.Resource], Gap | None]:
        found, gap = list[fhir.Resource](), None
        subject = f"{(query.shows or query.key).capitalize()} ({query.resource_type})"
        try:
            if self._read_pages(query, found):
                gap = Gap(f"{subject}: the record system held some back.", need != "extra")
        except _Unavailable as cause:
            if need == "required":
                raise Incomplete(f"'{query.key}' is not whole: {cause}") from cause
            if found or need == "wanted":
                extent = "in full" if found else "at all"
                gap = Gap(f"{subject} could not be seen {extent}: {cause}.", is_grave=False)
        return found, gap

    def _read_pages(self, query: Query, resources: list[fhir.Resource]) -> bool:
        """Add each page's resources. Gives whether the server held some back."""
        answer, place = self._first_page(query), f"prefetch.{query.key}"
        wanted, accepted, total, is_partial = query.resource_type, query.accepted_warning, 0, False
        while answer:
            page, text = answer
            if page.resource_type not in ("Bundle", "OperationOutcome", wanted):
                raise InputError(f"{place} holds a {page.resource_type}, not {wanted}.")
            found = parsed_page(page, text, place)
            outcomes = [one for one in found if type(one) is fhir.OperationOutcome]
            resources += [one for one in found if type(one) is not fhir.OperationOutcome]
            if page.resource_type == "OperationOutcome" or any(o.has_failed for o in outcomes):
                raise _Unavailable("the record system reported an error")
            warnings = (warning for outcome in outcomes for warning in outcome.warnings_of_gaps)
            is_partial |= any(not (accepted and accepted.search(warning)) for warning in warnings)
            total = max(total, page.total)
            further = [link.url for link in page.link if link.relation == "next"]
            answer = self._fetch(further[0], "it has a further page") if further else None
        sent = (one for one in resources if one.resource_type == wanted)
        read = [one for one in sent if not isinstance(one, fhir.Malformed)] if total else []
        if len(read) < total and not is_partial:
            raise _Unavailable(f"it holds {len(read)} of its {total} resources")
        # Pages overlap when the record changes between them, and then another resource is skipped.
        return is_partial or len({one.id or place for place, one in enumerate(read)}) < total

    def _first_page(self, query: Query) -> _Answer | None:
        text = (self._call.prefetch or {}).get(query.key)
        try:
            page = msgspec.json.decode(text or b"null", type=fhir.Page | None)
        except (ValueError, RecursionError) as error:
            raise InputError(f"prefetch.{query.key} is not FHIR: {error}.") from error
        has_error = page and page.resource_type == "OperationOutcome"
        if text and not has_error:
            return (page, bytes(text)) if page else None
        lack = "the prefetch has an error for it" if has_error else "the prefetch lacks it"
        return self._fetch(query.query.replace(_PATIENT_TOKEN, self._call.context.patient_id), lack)

    def _fetch(self, address: str, why: str = "") -> _Answer:
        try:
            text = self._get(address)
            return msgspec.json.decode(text, type=fhir.Page), text
        except _Unavailable as cause:
            raise _Unavailable(f"{why}, and {cause}") from cause
        except (httpx.HTTPError, httpx.InvalidURL, ValueError, RecursionError) as error:
            raise _Unavailable(f"{why}, and the fhirServer did not supply it") from error

    def _get(self, address: str) -> bytes:
        if not self._is_listed:
            raise _Unavailable("no fhirServer on the allowed list is named")
        if self._client is None:
            raise MustWait
        url, body = urljoin(f"{self._base}/", address), bytearray()
        is_inside = url.startswith((f"{self._base}/", f"{self._base}?"))
        if not is_inside or ".." in unquote(urlsplit(url).path):
            raise _Unavailable("its address is outside the allowed fhirServer")
        with self._client.stream("GET", url, timeout=self._seconds_left()) as reply:
            if not reply.is_success:
                cause = _REFUSALS.get(reply.status_code, "the fhirServer did not supply it")
                raise _Unavailable(f"{cause} ({reply.status_code})")
            for chunk in reply.iter_bytes():
                body += chunk
                self._bytes_left -= len(chunk)
                self._seconds_left()
        return bytes(body)

    def _seconds_left(self) -> float:
        seconds = self._deadline - time.monotonic()
        if seconds <= 0 or self._bytes_left < 0:
            raise _Unavailable("the record is too large or too slow to fetch")
        return seconds
