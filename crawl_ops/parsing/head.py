"""What a page says about itself, and its links other than `<a>`."""

import re

from turbohtml import Document, Element

from crawl_ops.parsing.directives import apply_refresh, apply_robots
from crawl_ops.parsing.links import Links
from crawl_ops.parsing.published import declared_date
from crawl_ops.parsing.record import Parsed
from crawl_ops.parsing.source import Source
from crawl_ops.parsing.text import language_tag, tidy_field
from crawl_ops.urls.normalise import normalise

_TAGS = ("area", "base", "embed", "frame", "iframe", "link", "meta", "object", "script", "title")
_PAGE_RELATIONS = frozenset({"next", "prev", "previous", "alternate", "canonical"})
_FEED_TYPES = frozenset({"application/rss+xml", "application/atom+xml", "application/rdf+xml"})
_PAGE_TYPES = frozenset({"", "text/html", "application/xhtml+xml", "application/pdf"})
_DOCUMENT_TYPE = re.compile(r"text/(?:html|plain)|application/(?:xhtml|pdf|rtf|msword|vnd\.(?:ms-[ep]|openxml|oasis))")
_DOCUMENT_NAME = re.compile(r"\.(?:x?html?|txt|pdf|rtf|docx?|xlsx?|pptx?|od[tsp])(?:[?#]|$)", re.IGNORECASE)
_DESCRIPTIONS = ("description", "og:description", "twitter:description", "dc.description")
_JSON_DATE = re.compile(r'"(datePublished|dateCreated)"\s*+:\s*+"([^"]{4,60})"')


def read_head(document: Document, source: Source, parsed: Parsed) -> None:
    """Fill in the page's metadata and add its links other than `<a>`. Its templates are removed on the way."""
    links, elements = source.links, _outside_templates(document)
    if base := next((each for each in elements if each.tag == "base" and "href" in each.attrs), None):
        links.set_base(normalise(base.attr("href") or "", source.url) or source.url)
    meta: dict[str, str] = {}
    for element in elements:
        tag = element.tag
        if tag == "link":
            _read_link(element, parsed, links)
        elif tag == "meta":
            _read_meta(element, meta, source, parsed)
        elif tag == "script":
            if element.attr("type") == "application/ld+json":
                for name, date in _JSON_DATE.findall(element.text):
                    meta.setdefault(name.lower(), date.replace("\\/", "/").upper().replace("\\U002B", "+"))
        elif tag == "title":
            if parsed.title is None and not element.closest("svg"):
                parsed.title = tidy_field(element.text)
        elif tag == "area":
            if reference := element.attr("href"):
                links.add(reference, element.attr("alt") or "", "nofollow" in relations(element.attr("rel")))
        elif tag != "base" and (reference := _embedded_document(element)):
            links.add(reference)

    declared = document.root and (document.root.attr("lang") or document.root.attr("xml:lang"))
    parsed.language = language_tag(declared or meta.get("content-language") or meta.get("og:locale"))
    if meta:
        parsed.title = parsed.title or tidy_field(meta.get("og:title"))
        parsed.description = tidy_field(next(filter(None, map(meta.get, _DESCRIPTIONS)), None))
        parsed.published = declared_date(meta)


def _outside_templates(document: Document) -> list[Element]:
    elements = list(document.iter_elements((*_TAGS, "template")))
    templates = [element for element in elements if element.tag == "template"]
    for template in templates:
        template.extract()
    return list(document.iter_elements(_TAGS)) if templates else elements


def relations(rel: str | None) -> list[str]:
    return rel.lower().replace(",", " ").split() if rel else []


def _embedded_document(element: Element) -> str | None:
    """Return the address of what a frame, `<embed>` or `<object>` shows, unless it is a picture, a film or the like."""
    if element.tag in ("frame", "iframe"):
        return element.attr("src") or element.attr("data-src")
    reference = element.attr("data" if element.tag == "object" else "src") or ""
    is_document = _DOCUMENT_TYPE.match((element.attr("type") or "").lower()) or _DOCUMENT_NAME.search(reference)
    return reference if is_document else None


def _read_link(element: Element, parsed: Parsed, links: Links) -> None:
    rel = relations(element.attr("rel"))
    if "sitemap" not in rel and (_PAGE_RELATIONS.isdisjoint(rel) or "stylesheet" in rel):
        return
    if not (reference := element.attr("href")):
        return
    media_type = (element.attr("type") or "").partition(";")[0].strip().lower()
    if "sitemap" in rel or media_type in _FEED_TYPES:
        links.add(reference, nofollow="nofollow" in rel, sitemap=True)
    elif media_type in _PAGE_TYPES:
        links.add(reference, nofollow="nofollow" in rel)
        if "canonical" in rel and parsed.canonical is None:
            parsed.canonical = links.resolve(reference) or None


def _read_meta(element: Element, meta: dict[str, str], source: Source, parsed: Parsed) -> None:
    content = element.attr("content")
    key = element.attr("name") or element.attr("property") or element.attr("http-equiv") or element.attr("itemprop")
    if not content or not key:
        return
    key = key.strip().lower()
    if key == "robots" or key == source.agent:
        apply_robots(content, parsed, source.links)
    elif key == "refresh" and element.attr("http-equiv"):
        # In noscript it leads to a "turn on JavaScript" notice, and following it would lose the page.
        apply_refresh(content, parsed, source.links, may_redirect=not element.closest("noscript"))
    else:
        meta.setdefault(key, content)
