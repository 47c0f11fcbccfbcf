"""Checking a site's rows, options and settings against the annotations of a dataclass.

A field is a string, flag, number, `Literal`, enum, optional one of those, or a tuple or frozenset
of them. `Annotated` adds msgspec's bounds, or a function `(value, site)` that gives the final value
and raises `Unwanted`. Pydantic would do the same, and add a tenth of a second to every command.
"""

import re
from collections.abc import Callable, Container, Mapping
from dataclasses import MISSING, fields
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import msgspec

from febris.errors import InputError

T = TypeVar("T")


class Unwanted(ValueError):
    """Its text completes the sentence "... and must be"."""


def compiled(pattern: str, flags: int = 0) -> re.Pattern[str]:
    try:
        return re.compile(pattern, flags)
    except re.error as error:
        raise Unwanted(f"a regular expression ({error})") from error


def among(names: Callable[[Any], Container[str]], wanted: str) -> Callable[[str, Any], str]:
    """For `Annotated`: the cell must be one of `names(site)`."""

    def checked(cell: str, site: Any) -> str:
        if cell not in names(site):
            raise Unwanted(wanted)
        return cell

    return checked


Amount = Annotated[float, msgspec.Meta(ge=0)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Pattern = Annotated[re.Pattern[str], lambda cell, _: compiled(cell)]
# A pattern that finds whole words.
Words = Annotated[re.Pattern[str], lambda cell, _: compiled(rf"\b(?:{cell})\b", re.IGNORECASE)]


def listed(cell: str) -> tuple[str, ...]:
    return tuple(item.strip() for item in cell.split(";") if item.strip())


def parsed(kind: Callable[..., T], cells: Mapping[str, Any], place: str, site: object = None) -> T:
    """A dataclass from a row. An empty cell takes its field's default; `class_` reads `class`."""
    values = {}
    for name, (annotation, is_needed) in _annotations(kind).items():
        column = name.removesuffix("_")
        cell = cells.get(column, "")
        if cell != "" or is_needed:
            values[name] = _checked(cell, annotation, f"{place}: {column}", site)
    return kind(**values)


def needed_columns(kind: type) -> list[str]:
    """Those whose field has no default."""
    return [name.removesuffix("_") for name, (_, needed) in _annotations(kind).items() if needed]


def check_fields(instance: Any, *names: str) -> None:
    """Check and convert these fields of a frozen dataclass, or all of them, in `__post_init__`."""
    annotations = _annotations(instance.__class__)
    for name in names or annotations:
        value = _checked(getattr(instance, name), annotations[name][0], name, None)
        object.__setattr__(instance, name, value)


@cache
def _annotations(kind: Any) -> dict[str, tuple[Any, bool]]:
    """Each field's annotation, and whether it lacks a default."""
    hints = get_type_hints(kind, include_extras=True)
    needed = [f.name for f in fields(kind) if f.default is MISSING and f.default_factory is MISSING]
    return {field.name: (hints[field.name], field.name in needed) for field in fields(kind)}


def _checked(value: Any, annotation: Any, place: str, site: object) -> Any:
    try:
        return _converter(annotation)(value, site)
    except Unwanted as wanted:
        raise InputError(f"{place} is {value!r}, and must be {wanted}.") from None


@cache
def _converter(annotation: Any) -> Callable[[Any, object], Any]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        [inner] = [_converter(argument) for argument in arguments if argument is not NoneType]
        return lambda value, site: None if value in (None, "") else inner(value, site)
    if origin in (tuple, frozenset):
        item = _converter(arguments[0])
        return lambda value, site: origin(
            item(one, site) for one in (listed(value) if isinstance(value, str) else value)
        )
    if origin is Annotated and callable(arguments[1]):
        return arguments[1]  # type: ignore[no-any-return]
    return lambda value, _: _scalar(value, annotation)


def _scalar(value: Any, annotation: Any) -> Any:
    try:
        converted = msgspec.convert(value, annotation, strict=False)
    except msgspec.ValidationError:
        raise Unwanted(_described(annotation)) from None
    if converted != converted:  # NaN passes no comparison, so it would turn a limit off.
        raise Unwanted(_described(annotation))
    return converted


def _described(annotation: Any) -> str:
    if get_origin(annotation) is Annotated:
        plain, bounds = get_args(annotation)
        limits = {
            "over": bounds.gt,
            "at least": bounds.ge,
            "under": bounds.lt,
            "at most": bounds.le,
        }
        within = " and ".join(f"{words} {n:g}" for words, n in limits.items() if n is not None)
        return f"{_described(plain)}, {within}"
    if get_origin(annotation) is Literal:
        return f"one of {', '.join(map(repr, get_args(annotation)))}"
    if issubclass(annotation, Enum):
        return f"one of {', '.join(repr(member.value) for member in annotation)}"
    return {bool: "true or false", int: "a whole number", float: "a number"}.get(annotation, "text")
