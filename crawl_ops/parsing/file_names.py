"""The file name of a download, which is its title if it has no other."""

from email.message import Message
from email.utils import collapse_rfc2231_value
from urllib.parse import unquote

from crawl_ops.parsing.text import tidy_field

_MAX_HEADER = 2000


class FileName(str):
    """A title that the document itself does not hold, so that it tells nothing about whether two are the same."""

    __slots__ = ()


def file_name(url: str, disposition: str) -> FileName | None:
    """Return the name in a Content-Disposition header, else the URL's last path segment, or None if both are empty."""
    for name in (*_suggested_names(disposition), url_file_name(url)):
        # RFC 6266, 4.3: a folder is no part of the name.
        name = name.replace("\\", "/").rpartition("/")[2]
        if title := tidy_field("".join(character if character.isprintable() else " " for character in name)):
            return FileName(title)
    return None


def url_file_name(url: str) -> str:
    """Return the last path segment of a normalised URL, percent-decoded."""
    return _percent_decoded(url.partition("?")[0].rpartition("/")[2])


def _suggested_names(disposition: str) -> list[str]:
    """List the header's `filename*` and then its `filename`, which is the order of preference in RFC 6266."""
    if not disposition:
        return []
    header = Message()
    header["content-disposition"] = disposition[:_MAX_HEADER]
    try:
        values = [value for key, value in header.get_params([], "content-disposition") if key.lower() == "filename"]
        extended = [collapse_rfc2231_value(value) for value in values if isinstance(value, tuple)]
    except (TypeError, ValueError):  # parts that are numbered wrongly, or a charset that is no text encoding
        return []
    # Servers percent-encode the plain form too, and browsers decode it.
    return extended + [_percent_decoded(value) for value in values if isinstance(value, str)]


def _percent_decoded(text: str) -> str:
    try:
        return unquote(text, errors="strict")
    except UnicodeDecodeError:
        return unquote(text, "windows-1252")
