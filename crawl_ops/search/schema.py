"""The fields of a shard, and a document in them."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import Any
from urllib.parse import unquote

import msgspec
import tantivy

from crawl_ops.search.analysis import STEMMED, analyzer, composed, language_of, spaced, terms_of
from crawl_ops.urls.domains import is_address

FORMAT = 1
"""Raise it when fields or analysis change. An index in another format is built afresh."""
MAX_TEXT = 2_000_000
_MAX_WEIGHT = 2.0
_SHORT_TYPES = {
    "application/xhtml+xml": "html",
    "text/plain": "txt",
    "application/msword": "doc",
    "application/vnd.ms-excel": "xls",
    "application/vnd.ms-powerpoint": "ppt",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": "docx",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
    "application/vnd.openxmlformats-officedocument.presentationml.presentation": "pptx",
}


@dataclass(frozen=True)
class StoredPage:
    url: str
    title: str
    text: str
    type: str
    language: str
    fetched_at: datetime


@cache
def schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    for name in ("title", "text", "url", "anchors", "fields"):
        builder.add_text_field(name, stored=name in ("anchors", "fields"), tokenizer_name="words")
    for name in ("id", "whole_title", "site", "type", "language"):
        builder.add_text_field(name, tokenizer_name="raw", index_option="basic")
    for language in STEMMED:
        for name in ("title", "text"):
            builder.add_text_field(f"{name}_{language}", tokenizer_name=language, index_option="freq")
    builder.add_float_field("weight", stored=True, fast=True)
    builder.add_bytes_field("page", stored=True)
    return builder.build()


def register_analyzers(index: tantivy.Index) -> None:
    index.register_tokenizer("words", analyzer())
    for language in STEMMED:
        index.register_tokenizer(language, analyzer(language))


def digest(text: str) -> str:
    """Hash text, so that it fits in one term, whose length is limited."""
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=16).hexdigest()


def shard_of(url: str, shards: int) -> int:
    """Choose a shard by the whole URL, so that the shards' word statistics, and so their scores, are alike."""
    return int(digest(url)[:8], 16) % shards


def whole_title(text: str) -> str:
    return digest(" ".join(terms_of(text)))


def to_document(row: Mapping[str, Any], default_language: str) -> tantivy.Document:
    """Turn a row in the schema `documents.DOCUMENT` into a Tantivy document."""
    language, content_type = language_of(row["language"] or default_language), row["content_type"] or ""
    title, text = composed(row["title"] or ""), composed((row["text"] or "")[:MAX_TEXT])
    short_type = _SHORT_TYPES.get(content_type) or content_type.rpartition("/")[2]
    page = StoredPage(row["url"], title, text, short_type, language, row["fetched_at"].astimezone(UTC))
    title, text, anchors = spaced(title), spaced(text), [spaced(composed(anchor)) for anchor in row["anchors"]]
    values = {
        "id": [digest(row["url"])],
        "url": [spaced(composed(unquote(row["url"])))],
        "title": [title],
        "text": [text],
        "anchors": anchors,
        "fields": [spaced(composed(value)) for _, value in row["fields"] or () if value],
        "whole_title": [whole_title(title)],
        "site": _sites(row["host"]),
        "type": [page.type, content_type, *(["txt"] if content_type == "text/markdown" else [])],
        "language": [language],
    }
    if language in STEMMED:
        values |= {f"title_{language}": [title], f"text_{language}": [text, *anchors]}
    document = tantivy.Document()
    for name, texts in values.items():
        for each in texts:
            document.add_text(name, each)
    # Tantivy multiplies by log2(2 + weight), so links can at most double a score. The root is Nutch's.
    document.add_float("weight", min(math.sqrt(max(row["score"] or 0.0, 0.0)), _MAX_WEIGHT))
    document.add_bytes("page", msgspec.msgpack.encode(page))
    return document


def stored_page(document: tantivy.Document) -> StoredPage:
    return msgspec.msgpack.decode(document["page"][0], type=StoredPage)


def _sites(host: str) -> list[str]:
    labels = host.split(".")
    return [host] if is_address(host) else [".".join(labels[start:]) for start in range(len(labels))]
