"""Secrets are never stored. Settings hold references, `${NAME}` or `${conn.ID.password}`, read when needed."""

import os
import re
from collections.abc import Callable

from crawl_ops.errors import InputError

_REFERENCE = re.compile(r"\$\{(?:conn\.([\w.-]+)\.(login|password)|(\w+))\}")
_SECRET_HEADER = re.compile(r"authorization|cookie|token|secret|password|api-?key", re.IGNORECASE)
_SECRET_FIELD = re.compile(r"pass|pwd|secret|token|^(?:p|pw|pin)$", re.IGNORECASE)
_lookup: Callable[[str, str], str] | None = None


def use_connections(lookup: Callable[[str, str], str]) -> None:
    """Answer `${conn.ID.FIELD}` with `lookup(id, field)` from now on."""
    global _lookup
    _lookup = lookup


def expand(text: str) -> str:
    """Return the text with each reference replaced by its secret."""
    return _REFERENCE.sub(_secret, text)


def _secret(reference: re.Match[str]) -> str:
    connection, field, variable = reference.groups()
    if variable:
        if variable not in os.environ:
            raise InputError(f"The settings refer to {reference[0]}, but that environment variable is not set.")
        value = os.environ[variable]
    elif _lookup is None:
        raise InputError(f"The settings refer to {reference[0]}, which only an Airflow task can read.")
    else:
        value = _lookup(connection, field)
    if not value.strip().isprintable():
        raise InputError(f"The value of {reference[0]} holds a line break or another control character.")
    return value.strip()


def check_reference(text: str) -> str:
    if not _REFERENCE.search(text):
        raise ValueError("secrets are never stored; write ${NAME} and set that environment variable")
    return text


def check_header(name: str, value: str) -> None:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
        raise ValueError(f"{name!r} is not a header name")
    if is_secret_name(name):
        check_reference(value)


def is_secret_name(header: str) -> bool:
    return _SECRET_HEADER.search(header) is not None


def check_form_fields(fields: dict[str, str]) -> dict[str, str]:
    """Refuse a password in plain text. A form may call it anything, so one field at least must be a reference."""
    check_reference(" ".join(fields.values()))
    for name, value in fields.items():
        if _SECRET_FIELD.search(name):
            check_reference(value)
    return fields


def check_proxy(url: str) -> str:
    if _REFERENCE.fullmatch(url):
        return url
    if not (parts := re.fullmatch(r"https?://(?:[^:@\s]*(?::(\S*))?@)?[^@/\s]+/?", url)):
        raise ValueError("write it as http://HOST:PORT")
    if parts[1]:
        check_reference(parts[1])
    return url
