"""Reading a redirect."""

from urllib.parse import quote_from_bytes

from crawl_ops.urls.normalise import normalise

_ASCII = bytes(range(128))


def location(head: bytes, base: str) -> str | None:
    """Return the normalised target of the first Location field. Its bytes are kept, whatever their encoding."""
    for line in head.split(b"\n"):
        if line[:9].lower() == b"location:" and (value := line[9:].strip()):
            try:
                return normalise(value.decode(), base)
            except UnicodeDecodeError:
                return normalise(quote_from_bytes(value, _ASCII), base)
    return None
