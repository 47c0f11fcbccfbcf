"""From JSON text to the resources in it, out of their Bundles and out of each other."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from typing import Any

import msgspec

from febris.errors import InputError
from febris.sources.fhir import resources as fhir
from febris.sources.fhir.resources import MODELS, ORDER, Reference, Resource

# Starts the id of a resource that has none outside its holder. No id in FHIR may have it.
LOCAL = "#"
_DEEPEST = 8  # Also ends a loop of references.
_TEXT_FIELDS = ("id", "code", "reference")
_SPELLINGS = {name.lower(): name for name in MODELS}
_DECODERS = {name: msgspec.json.Decoder(model, strict=False) for name, model in MODELS.items()}
_numbers = count(1)

Json = dict[str, Any]


def parsed_json(text: str | bytes, name: str, first_line: int = 1) -> Any:
    with suppress(ValueError, RecursionError):
        return msgspec.json.decode(text)
    try:  # The slower parser takes NaN, and can name the line.
        return json.loads(text.rstrip())
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"{name}, line {line} is not JSON: {error.msg}.") from None
    except (RecursionError, ValueError):
        raise InputError(f"{name}, line {first_line} is too deep, too long or no text.") from None


def parsed(document: Any, place: str, unread: Counter[str] | None = None) -> list[Resource]:
    """The resources that febris reads, each after those that it may need.

    The types of the others are counted in `unread`.
    """
    found, is_text = [], _is_text(document)
    for content in _unpacked(document, place):
        if (kind := content["resourceType"]) not in MODELS:
            content["resourceType"] = kind = _SPELLINGS.get(kind.strip().lower(), kind)
        if model := MODELS.get(kind):
            if not (is_text or _is_text(content)):
                raise InputError(f"{content['#place']}: the {kind} is not text or is too deep.")
            try:
                found.append(msgspec.convert(content, model, strict=False))
            except msgspec.ValidationError:
                found += _salvaged(content, model)
        elif unread is not None:
            unread[kind] += 1
    return _arranged(found) if len(found) > 1 else found


def parsed_page(page: fhir.Page, text: bytes, place: str) -> list[Resource]:
    """As `parsed`. Most Bundles need no mending, and are read from their text in half the time."""
    found, decoder = [], msgspec.json.Decoder(Resource)
    with suppress(ValueError, KeyError, RecursionError):
        for number, entry in enumerate(page.entry or (), 1):
            one = decoder.decode(entry.resource)
            if _DECODERS[one.resource_type] is not decoder:  # Neighbours are mostly of one type.
                one = (decoder := _DECODERS[one.resource_type]).decode(entry.resource)
            if one.contained or (entry.full_url and not _is_address_of(entry.full_url, one.id)):
                break
            one.place = f"{place}, entry {number}"
            found.append(one)
    if found and len(found) == len(page.entry or ()) and page.resource_type == "Bundle":
        return _arranged(found)
    return parsed(parsed_json(text, place), place)


def _is_address_of(address: str, own_id: str) -> bool:
    return bool(own_id) and address.endswith((f"/{own_id}", f":{own_id}"))


def _is_text(value: Any) -> bool:
    try:
        msgspec.json.encode(value)
    except (UnicodeEncodeError, RecursionError):
        return False
    return True


def _salvaged(content: Json, model: type[Resource]) -> list[Resource]:
    """A resource with a field that is not valid is read without it, beside a complaint."""
    kind = content["resourceType"]
    content, faults = _tidied(content), []
    while True:
        try:
            resource = msgspec.convert(content, model, strict=False)
            break
        except msgspec.ValidationError as error:
            faults.append(str(error).rpartition("`$.")[2].rstrip("`"))
            del content[re.split(r"[.\[]", faults[-1])[0]]
    if not faults:
        return [resource]
    subject = Reference(resource.id) if kind == "Patient" else resource.subject
    malformed = fhir.Malformed(kind, resource.id, resource.status, subject, place=resource.place)
    malformed.complaint = f"is not valid FHIR R4 at {faults[0]}"
    # It must not pass for another patient's.
    is_nobodys = any(fault.split(".")[0] in ("subject", "patient") for fault in faults)
    return [malformed] if is_nobodys else [malformed, resource]


def _tidied(value: Any, field: str = "") -> Any:
    """Without the nulls, blanks and numeric codes that FHIR forbids and exports have."""
    if isinstance(value, dict):
        return {key: _tidied(item, key) for key, item in value.items() if item not in (None, "")}
    if isinstance(value, list):
        return [_tidied(item) for item in value if item is not None]
    return str(value) if field in _TEXT_FIELDS and isinstance(value, int) else value


def _unpacked(document: Any, place: str) -> list[Json]:
    """Each resource in it, marked with its place."""
    if isinstance(document, list):
        items = enumerate(document, 1)
        return [one for number, item in items for one in _unpacked(item, f"{place}, item {number}")]
    if not isinstance(document, dict) or not isinstance(kind := document.get("resourceType"), str):
        raise InputError(f"{place} is not a FHIR resource: it has no resourceType.")
    if kind == "Bundle":
        return _entries(document, place)
    document["#place"] = place
    return _hoisted(document, place) if document.get("contained") else [document]


def _objects(holder: Json, field: str, place: str) -> list[Json]:
    items = holder.get(field) or []
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise InputError(f"{place} is not valid FHIR R4 at {field}: it must be a list of objects.")
    return items


def _entries(bundle: Json, place: str) -> list[Json]:
    entries, names, found = _objects(bundle, "entry", place), {}, []
    for entry in entries:
        address, resource = entry.get("fullUrl"), entry.get("resource")
        if isinstance(address, str) and isinstance(resource, dict):
            own = str(resource.get("id") or "")
            if not own:
                resource["id"] = Reference(address).id
            elif not _is_address_of(address, own):
                names[address] = own
    for number, entry in enumerate(entries, 1):
        if (resource := entry.get("resource")) is not None:
            resource = _relinked(resource, names) if names else resource
            found += _unpacked(resource, f"{place}, entry {number}")
    return found


def _hoisted(holder: Json, place: str) -> list[Json]:
    """A resource and those that it contains, which get ids of their own and its patient."""
    inner, prefix = _objects(holder, "contained", place), f"{LOCAL}{next(_numbers)}."
    names = {f"#{one.get('id')}": f"{prefix}{one.get('id')}" for one in inner}
    found = [_relinked(holder | {"contained": []}, names)]
    for one in inner:
        # A contained Patient is the holder's subject, and a contained order is only pointed to.
        if one.get("resourceType") not in ("MedicationRequest", "Bundle"):
            own = {"subject": holder.get("subject", {})} | one | {"id": f"{prefix}{one.get('id')}"}
            found += _unpacked(_relinked(own | {"contained": []}, names), place)
    return found


def _relinked(value: Any, names: Mapping[str, str], field: str = "") -> Any:
    """With ids in place of the addresses that mean something only inside one resource or Bundle."""
    if isinstance(value, list):
        return [_relinked(item, names) for item in value]
    if isinstance(value, dict):
        return {key: _relinked(item, names, key) for key, item in value.items()}
    return names.get(value, value) if field == "reference" and isinstance(value, str) else value


def _arranged(resources: list[Resource]) -> list[Resource]:
    """In order, and each member of a report or panel with its patient, times and specimen."""
    resources.sort(key=lambda resource: ORDER[resource.resource_type])
    holders: list[Any] = [one for one in resources if getattr(one, "has_member", None)]
    by_id = {one.id: one for one in resources if type(one) is fhir.Observation} if holders else {}

    def hand_down(holder: fhir.Observation, depth: int) -> None:
        specimens = getattr(holder, "specimens", [holder.specimen])
        for member in filter(None, (by_id.get(link.id) for link in holder.has_member)):
            if member.subject == Reference():
                member.subject = holder.subject
            if member.specimen == Reference() and len(specimens) == 1:
                member.specimen = specimens[0]
            if not member.effective and not member.issued:
                member.issued = holder.issued
            member.effective_date_time = member.effective or holder.effective
            if depth:
                hand_down(member, depth - 1)

    for holder in holders:
        hand_down(holder, _DEEPEST)
    return resources
