"""A page's main content, without its navigation, as Markdown."""

from html_to_markdown import ConversionOptions, PreprocessingOptions, convert
from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser

from crawl_ops.parsing.main_content import cut_to_main
from crawl_ops.urls.normalise import parse

_OPTIONS = ConversionOptions(
    extract_metadata=False, compact_tables=True, preprocessing=PreprocessingOptions(enabled=False)
)


def main_content(html: bytes, base: str) -> str:
    body = LexborHTMLParser(html, options=LexborDocumentOptions.WO_EVENTS).body
    if body is None:
        return ""
    main = cut_to_main(body)
    for node in main.css("a[href], img[src]"):
        name = "href" if node.tag == "a" else "src"
        target = parse(node.attrs.get(name) or "", base)
        if target and target.startswith(("http:", "https:", "mailto:")):
            node.attrs[name] = target
        else:
            del node.attrs[name]
    return (convert(main.inner_html or "", _OPTIONS).content or "").strip()
