"""Who may reach the server and whom it may call. The defaults admit this machine alone."""

import ipaddress
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, SecretStr, StringConstraints, ValidationError
from pydantic.functional_validators import AfterValidator

from febris.errors import InputError
from febris.io.text_files import read_toml

TOKEN_VARIABLE = "FEBRIS_TOKEN"
_SHORTEST_TOKEN = 16
_FILES = ("certificate", "private_key")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.query:
        raise ValueError("write a whole address, such as https://ehr.example.org/fhir")
    return url.rstrip("/")


def _encrypted(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme == "http" and not is_loopback(parts.hostname or ""):
        raise ValueError("an address on another machine must start with https://")
    return url


Address = Annotated[str, AfterValidator(_address)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Issuer(_Table):
    """A record system that may call CDS Hooks, and its JWK Set as a file or an address."""

    iss: str
    keys: Annotated[str, AfterValidator(_encrypted)]


class User(_Table):
    """Someone who signs in with a token of their own, and so can sign a response."""

    name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
    token: SecretStr


class Proxy(_Table):
    """A sign-on proxy. It names the user in a header, and proves itself with a secret."""

    user_header: str = "X-Forwarded-User"
    secret: SecretStr


class Access(_Table):
    host: str = "127.0.0.1"
    token: SecretStr | None = None
    users: tuple[User, ...] = ()
    proxy: Proxy | None = None
    url: Address | None = None  # the address that users type, where it is not the host's own
    certificate: Path | None = None
    private_key: Path | None = None
    issuers: tuple[Issuer, ...] = ()
    fhir_servers: tuple[Annotated[Address, AfterValidator(_encrypted)], ...] = ()
    cds_origins: tuple[Address, ...] = ()  # record systems that call from a browser
    max_body_mb: float = Field(default=20, gt=0)

    @classmethod
    def load(cls, path: Path | None, host: str | None = None) -> Self:
        """The settings of a TOML file, with the token from the environment if it is there."""
        table = read_toml(path) if path else {}
        given = {"host": host, "token": os.environ.get(TOKEN_VARIABLE)}
        try:
            access = cls.model_validate(table | {key: text for key, text in given.items() if text})
        except ValidationError as error:
            raise InputError(f"{path}: {describe(error.errors())}") from error
        return access._with_files_in(path.parent) if path else access

    def _with_files_in(self, folder: Path) -> Self:
        """A relative path is looked for beside the settings, and then in the working folder."""

        def found(name: str | Path) -> str | Path:
            return type(name)(folder / name) if (folder / name).is_file() else name

        files = {name: found(path) for name in _FILES if (path := getattr(self, name))}
        issuers = tuple(one.model_copy(update={"keys": found(one.keys)}) for one in self.issuers)
        return self.model_copy(update=files | {"issuers": issuers})

    @property
    def public_host(self) -> str:
        return urlsplit(self.url or "").hostname or self.host

    @property
    def is_exposed(self) -> bool:
        """Whether other machines can reach it, directly or through a proxy."""
        return not (is_loopback(self.host) and is_loopback(self.public_host))

    @property
    def secrets(self) -> list[str]:
        """Each of them lets someone in. With none, whoever can reach the server is let in."""
        held = [self.token, self.proxy.secret if self.proxy else None]
        held += (user.token for user in self.users)
        return [secret.get_secret_value() for secret in held if secret is not None]

    @property
    def max_body_bytes(self) -> int:
        return int(self.max_body_mb * 1_000_000)

    def check(self) -> None:
        if self.is_exposed and not self.secrets:
            raise InputError(
                f"Serving at {self.public_host} opens febris to other machines, so it needs "
                f"authentication. Set {TOKEN_VARIABLE} to a long random token, name users in "
                "the access file, or stay on loopback."
            )
        if any(len(secret) < _SHORTEST_TOKEN for secret in self.secrets):
            raise InputError(f"A token or secret needs at least {_SHORTEST_TOKEN} characters.")
        if len(set(self.secrets)) < len(self.secrets):
            raise InputError("Two tokens or secrets are the same. Give each user their own.")
        if (self.certificate is None) != (self.private_key is None):
            raise InputError("TLS needs both certificate and private_key.")


def describe(errors: Sequence[Any], *within: str) -> str:
    """Pydantic's first few complaints in one line, without the input that it would echo."""
    faults = ((".".join(map(str, (*within, *one["loc"]))), one["msg"]) for one in errors[:3])
    return "; ".join(f"{at}: {why.removeprefix('Value error, ')}" for at, why in faults) + "."
