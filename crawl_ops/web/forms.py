"""Read a posted form, and tell which site it came from."""

from urllib.parse import parse_qsl, urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request


async def read_form(request: Request, most_bytes: int, too_large: str) -> list[tuple[str, str]]:
    """Return a form's fields. Answer 413, with the message `too_large`, if it holds more than `most_bytes`."""
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > most_bytes:
            raise HTTPException(413, too_large)
    return parse_qsl(body.decode(errors="replace"))


def is_from_this_site(request: Request) -> bool:
    """Tell whether a browser says that the request comes from one of this server's own pages."""
    if site := request.headers.get("sec-fetch-site"):
        return site == "same-origin"
    try:  # Browsers send that header only to HTTPS and loopback.
        return urlsplit(request.headers.get("origin", "")).netloc == request.headers.get("host")
    except ValueError:
        return False
