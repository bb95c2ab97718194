"""Documents, the choice of parser, and a seeded fuzz of every parser."""

import dataclasses
import gzip
import io
import random
import subprocess
import sys
import zipfile
from datetime import datetime

import openpyxl
import pytest

from crawl_ops.parsing import sniff
from crawl_ops.parsing.record import Parsed

TARGET = "http://b.example/?a=1&b=2"
ESCAPED = TARGET.replace("&", "&amp;")


def zipped(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def office(members):
    links = f"<Relationships><Relationship Type='x/hyperlink' Target='{ESCAPED}'/></Relationships>"
    title = "<core xmlns:dc='d'><dc:title>Report</dc:title></core>"
    return zipped({"[Content_Types].xml": "<Types/>", "docProps/core.xml": title, "_rels/a.rels": links, **members})


def workbook():
    book = openpyxl.Workbook()
    book.properties.title = "Report"
    book.active.append(["one", 2.5, None, datetime(2020, 1, 2)])
    book.active.append(["two"])
    book.active["A1"].hyperlink = TARGET
    packed = io.BytesIO()
    book.save(packed)
    return packed.getvalue()


def paragraphs(*texts):
    return "<d xmlns:w='w'>" + "".join(f"<w:p><w:t>{text}</w:t></w:p>" for text in texts) + "</d>"


PDF = f"""%PDF-1.4
1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj
2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj
3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 200]/Contents 4 0 R
/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>
/Annots[<</Subtype/Link/Rect[0 0 9 9]/A<</S/URI/URI({TARGET})>>>>]>>endobj
4 0 obj<</Length 35>>stream
BT /F 12 Tf 20 99 Td (one two)Tj ET
endstream endobj
5 0 obj<</Title(Report)>>endobj
trailer<</Root 1 0 R/Info 5 0 R>>
%%EOF""".encode()
DOCUMENTS = {
    sniff.PDF: (PDF, "one two"),
    sniff.DOCX: (
        office({"word/footer1.xml": paragraphs("foot"), "word/document.xml": paragraphs("o</w:t><w:t>ne", "two")}),
        "one\ntwo\nfoot",
    ),
    sniff.PPTX: (office({f"ppt/slides/slide{n}.xml": paragraphs(n) for n in (10, 2, 1)}), "1\n2\n10"),
    sniff.XLSX: (workbook(), "Sheet\none 2.5 2020-01-02 two"),
    sniff.XML: (f"<doc><title>Report</title><n>one</n><n href='{ESCAPED}'>two</n></doc>".encode(), "Report\none\ntwo"),
    sniff.TEXT: (f"Report\r\n(see {TARGET}).".encode(), f"Report\n(see {TARGET})."),
}


@pytest.mark.parametrize("media_type", DOCUMENTS)
@pytest.mark.parametrize("label", [None, "", "application/octet-stream", "application/pdf"])
def test_a_document_gives_text_title_and_links(parse, media_type, label):
    body, text = DOCUMENTS[media_type]
    parsed = parse(body, media_type if label is None else label)
    assert (parsed.content_type, parsed.title, parsed.text, parsed.note) == (media_type, "Report", text, None)
    assert [link[0] for link in parsed.links] == [TARGET]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pdftest.pdf", "A VERY SMALL PDF FILE"),
        ("encrypted.pdf", "A VERY SMALL PDF FILE"),
        ("test.xlsx", "This is a test for spreadsheets xlsx"),
        ("test_recursive_embedded.docx", "When in the Course of human events"),
        ("ootest.odt", "Lorem ipsum dolor sit amet, consectetuer adipiscing elit."),
    ],
)
def test_conformance_documents_labelled_as_html(parse, conformance, name, text):
    assert text in parse((conformance / "nutch/documents" / name).read_bytes(), "text/html").text


@pytest.mark.parametrize(
    ("lines", "text"),
    [
        (["a sea-", "going ship"], "a seagoing ship"),
        (["a sea-", "going ship is Sea-Going"], "a sea-going ship is Sea-Going"),
        (["a sea-", "going undersea-going ship"], "a seagoing undersea-going ship"),
        (["son-in-law, son-in-", "law, out-", "law"], "son-in-law, son-in-law, outlaw"),
    ],
)
def test_a_broken_word_in_a_pdf_keeps_a_hyphen_that_it_has_elsewhere(parse, lines, text):
    shown = " 0 -14 Td ".join(f"({line})Tj" for line in lines).encode()
    body = PDF.replace(b"(one two)Tj", shown).replace(b"/Length 35", b"/Length %d" % (24 + len(shown)))
    assert parse(body, sniff.PDF).text == text


@pytest.mark.parametrize(
    ("body", "label", "note"),
    [
        (b"\x89PNG\r\n\x1a\n", "text/html", "not parsed: no parser for image/png"),
        (bytes(range(256)) * 4, "text/html", "not parsed: no parser for application/octet-stream"),
        (gzip.compress(bytes(999)), "application/gzip", "not parsed: no parser for application/gzip"),
        (zipped({"a": "b"}), "", "not parsed: no parser for application/zip"),
        (b"%PDF-1.4 and no more", "", "not parsed as application/pdf: "),
    ],
    ids=range(5),
)
def test_what_is_not_parsed_says_why(parse, body, label, note):
    parsed = parse(body, label, headers={"x-robots-tag": "noindex"})
    assert parsed.note.startswith(note) and parsed.text is None and parsed.noindex


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16", "windows-1251"])
def test_an_office_part_is_read_in_the_encoding_that_it_declares(parse, encoding):
    part = f"<?xml version='1.0' encoding='{encoding}'?>{paragraphs('привет ' * 20_000)}".encode(encoding)
    parsed = parse(office({"word/document.xml": part}))
    assert (parsed.text.split(), parsed.note) == (["привет"] * 20_000, None)


def test_an_office_part_is_read_up_to_its_first_mistake(parse):
    parsed = parse(office({"word/document.xml": paragraphs("one", "t&o", "three")}))
    assert (parsed.text, parsed.note) == ("one", "its XML breaks off")


def test_an_office_part_cannot_declare_entities(parse):
    parsed = parse(office({"word/document.xml": "<!DOCTYPE d [<!ENTITY e 'x'>]>" + paragraphs("&e;")}))
    assert parsed.text is None and "has a DTD" in parsed.note


def test_a_zip_bomb_is_unpacked_within_the_budget(parse, monkeypatch):
    monkeypatch.setattr("crawl_ops.parsing.office.MAX_UNPACKED", 1 << 20)
    parsed = parse(office({"word/document.xml": paragraphs("start", " " * (8 << 20), "end")}))
    assert (parsed.text, parsed.note) == ("start", "only the first 1 MiB were unpacked")
    assert "more than 1 MiB" in parse(office({"xl/sharedStrings.xml": " " * (8 << 20)})).note


def test_a_plugin_adds_a_type_and_is_held_to_the_record_rules(parse):
    def plugin(source):
        return Parsed(
            text=source.body.decode() + "\ud800", published=-1, links=[("../x#f", " a  b", False, False, None)]
        )

    parsed = parse("hello", "application/x-note", parsers={"Application/X-Note": plugin})
    assert (parsed.content_type, parsed.text, parsed.published) == ("application/x-note", "hello?", None)
    assert parsed.links == [("http://a.example/x", "a b", False, False, None)]


def test_a_timeout_passes_through(parse):
    def interrupted(source):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        parse("<p>", parsers={"text/html": interrupted})


def test_parsing_html_loads_no_heavy_library():
    script = (
        "import sys; from crawl_ops.parsing.parse import Parser; Parser('x').parse('http://a/', b'<html>', {});"
        "print(*{'lxml', 'pyarrow', 'pydantic', 'duckdb', 'pypdfium2', 'anydoc', 'xlrd', 'olefile',"
        "'pyromark', 'dateutil'} & {*sys.modules})"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "\n"


TEXTS = [
    b"<html lang=en><meta charset=euc-jp><base href=/b/><meta http-equiv=refresh content='0;url=x'><title>T</title>"
    b"<meta name=date content='1 Jan 2020 10:00 +0100'>"
    b"<main><table><tr><td><a href='y?\xa4\xa2'>z</a><pre>p</pre></main>",
    b"<urlset><url><loc>http://a.example/?a&amp;b</loc><lastmod>2020-01-02T03:04:05+01:00</lastmod></url></urlset>",
    b"<rss><channel><item><link><![CDATA[/x]]></link>"
    b"<pubDate>Thu, 05 Jan 17 13:34:52 GMT</pubDate></item></channel></rss>",
    b"<feed xml:base='/b/'><entry><title>&#233;</title><link href='x'/><updated>2020</updated></entry></feed>",
    b"http://a.example/1\nhttp://a.example/2\n",
]
SPLICES = [
    b"<",
    b">",
    b"&",
    b"\0",
    b"\xff",
    b"\xed\xa0\x80",
    b"&#xD800;",
    b"<!--",
    b"<![CDATA[",
    b"'",
    b"9" * 30,
    b"</",
]


@pytest.mark.parametrize("sample", [*TEXTS, *(body for body, _ in DOCUMENTS.values())], ids=range(11))
def test_mutated_input_gives_a_storable_record(parse, sample):
    rng = random.Random(7)
    is_binary = sample.startswith(sniff.ANY_MAGIC)
    for _ in range(60 if is_binary else 500):
        body = bytearray(sample)
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(body) + 1)
            splice = rng.choice([*SPLICES, rng.randbytes(2), sample[at // 2 : at // 2 + 20], b""])
            body[at : at + (len(splice) if is_binary else rng.randrange(4))] = splice
        parsed = parse(bytes(body), rng.choice(["", "text/html", "text/xml"]), markdown=True)
        # Only a document library may give up; the parsers written here never do.
        assert is_binary or "not parsed as" not in (parsed.note or ""), bytes(body)
        values = [*dataclasses.astuple(parsed), *(value for link in parsed.links for value in link)]
        assert all(value.encode().decode() == value for value in values if isinstance(value, str))
        assert all(0 <= value < 2.6e11 for value in values if isinstance(value, float))
