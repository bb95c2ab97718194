"""doc, xls, ppt and RTF. The samples named `report` were saved by LibreOffice."""

import gzip
import random
import struct
from datetime import UTC, datetime

import pytest

from crawl_ops.parsing import sniff
from tests.support.folders import ROOT

TARGET = "http://b.example/?a=1&b=2"
HEADING = "Grüße, привет, 日本語 😀"
REPORTS = {
    "doc": (sniff.DOC, f"{HEADING}\nSee the tables.\nPort Height\nBrest 7.5\nLast item\nA footnote", "the tables"),
    "rtf": (
        sniff.RTF,
        f"{HEADING}\nSee the tables.\nPort Height\nBrest 7.5\nLast item\nBoxed\nA footnote",
        "the tables",
    ),
    "xls": (sniff.XLS, f"Ports\n{HEADING} 2.5 2020-01-02 the tables 5\nSecond\nBrest", ""),
    "ppt": (sniff.PPT, f"{HEADING}\nSee the tables.\nA speaker note\nBrest", ""),
}


def sample(name):
    return gzip.decompress((ROOT / f"tests/fixtures/documents/{name}.gz").read_bytes())


def changed(body, at, new):
    return body[:at] + new + body[at + len(new) :]


@pytest.mark.parametrize("kind", REPORTS)
@pytest.mark.parametrize("label", ["", sniff.BINARY, sniff.HTML, sniff.DOC, sniff.XLS, sniff.DOCX, "text/rtf"])
def test_a_document_gives_text_properties_and_links_under_any_label(parse, kind, label):
    media_type, text, anchor = REPORTS[kind]
    parsed = parse(sample(f"report.{kind}"), label)
    assert (parsed.content_type, parsed.text, parsed.note) == (media_type, text, None)
    assert (parsed.title, parsed.description) == ("Café Отчёт", "Tides")
    assert datetime.fromtimestamp(parsed.published, UTC).replace(second=0) == datetime(2020, 1, 2, 3, 4, tzinfo=UTC)
    assert parsed.links == [(TARGET, anchor, False, False, None)]


@pytest.mark.parametrize(
    ("name", "title", "text"),
    [
        ("word97.doc", "page", "This is a sample doc file prepared for nutch."),
        ("test.rtf", "test rft document", "The quick brown fox jumps over the lazy dog"),
    ],
)
def test_conformance_documents(parse, conformance, name, title, text):
    parsed = parse((conformance / "nutch/documents" / name).read_bytes(), "")
    assert (parsed.title, parsed.text, parsed.note) == (title, text, None)


@pytest.mark.parametrize("label", [sniff.DOC, sniff.XLS, sniff.PPT, sniff.RTF, "text/rtf"])
@pytest.mark.parametrize("page", ["<!DOCTYPE html><p>Not found", "<!-- 404 -->\n<html>Not found", "<h1>Not found</h1>"])
def test_an_error_page_under_a_document_s_label_is_html(parse, label, page):
    parsed = parse(page, label)
    assert (parsed.content_type, parsed.text) == (sniff.HTML, "Not found")


def test_csv_under_excel_s_label_is_text(parse):
    assert parse("port,height\nBrest,7.5", sniff.XLS).text == "port,height\nBrest,7.5"


def test_rtf_is_read_in_its_code_page(parse):
    parsed = parse(rb"{\rtf1\ansi\ansicpg1251{\info{\title \'e4\'e0 \{1\}}}\'ed\'e5\'f2}", "")
    assert (parsed.title, parsed.text) == ("да {1}", "нет")


def test_a_character_style_does_not_hide_rtf_text(parse):
    assert parse(rb"{\rtf1 {\b0\*\cs7 shown}{\*\unknown hidden}}", "").text == "shown"


def test_an_encrypted_file_says_so(parse):
    doc, xls = sample("report.doc"), sample("report.xls")
    flags = doc.index(b"\xec\xa5") + 11
    after_start = xls.index(b"\x09\x08\x10\x00") + 20
    for body, label in [
        (changed(doc, flags, bytes([doc[flags] | 1])), ""),  # fEncrypted
        (changed(xls, after_start, b"\x2f\x00"), ""),  # a FilePass record
        (sample("encrypted.xlsx"), ""),
        (sample("encrypted.xlsx"), sniff.XLSX),
    ]:
        parsed = parse(body, label)
        assert parsed.text is None and parsed.note.endswith(": the file is encrypted")


@pytest.mark.parametrize("kind", ["doc", "xls", "ppt"])
@pytest.mark.parametrize("labelled", [True, False])
def test_a_cut_file_says_so(parse, kind, labelled):
    parsed = parse(sample(f"report.{kind}")[:3000], REPORTS[kind][0] if labelled else "")
    assert parsed.text is None and "the file is damaged or cut short" in parsed.note


def test_cut_rtf_keeps_its_start(parse):
    parsed = parse(rb"{\rtf1 one\par {tw", "")
    assert (parsed.text, parsed.note) == ("one\ntw", "the file is cut short; what could be read was kept")


def test_another_compound_file_has_no_parser(parse):
    body = sample("report.doc").replace("WordDocument".encode("utf-16-le"), "SomethingNew".encode("utf-16-le"))
    assert parse(body, "").note == f"not parsed: no parser for {sniff.OLE}"


def test_a_size_larger_than_the_file_is_not_believed(parse):
    body = sample("report.xls")
    size = body.index("Workbook".encode("utf-16-le")) + 120
    for at in (size, 44, 64):
        assert "damaged" in parse(changed(body, at, struct.pack("<I", 2**31)), sniff.XLS).note


@pytest.mark.parametrize(
    ("kind", "limit", "value", "text", "note"),
    [
        ("doc", "office.MAX_TEXT", 5, "Grüße", "only the first 5 characters were read"),
        (
            "xls",
            "office.MAX_CELLS",
            4,
            f"Ports\n{HEADING} 2.5 2020-01-02",
            "it has too many cells to be read to the end",
        ),
        ("rtf", "rtf.MAX_PARAGRAPHS", 3, None, "only the first 3 paragraphs and cells were read"),
    ],
)
def test_a_huge_file_is_read_up_to_a_limit(parse, monkeypatch, kind, limit, value, text, note):
    monkeypatch.setattr(f"crawl_ops.parsing.{limit}", value)
    parsed = parse(sample(f"report.{kind}") if text else rb"{\rtf1 a\par b\par c\par d\par e\par}", "")
    assert (parsed.text, parsed.note) == (text or "a\nb\nc", note)


def test_a_panic_becomes_a_note(parse, monkeypatch):
    def panic(*_):
        raise type("PanicException", (BaseException,), {})("index out of bounds")

    monkeypatch.setattr("anydoc.to_document", panic)
    assert parse(sample("report.doc"), "").note.endswith("damaged or cut short (index out of bounds)")


@pytest.mark.parametrize("kind", REPORTS)
def test_a_mutated_file_gives_storable_text_or_a_note(parse, kind):
    rng, whole = random.Random(7), sample(f"report.{kind}")
    for _ in range(60):
        body = whole
        for _ in range(rng.randint(1, 8)):
            body = changed(body, rng.randrange(len(body)), rng.choice([b"\xff\xff", b"\0\xd8", rng.randbytes(2)]))
        parsed = parse(body, "")
        assert parsed.text is not None or parsed.note
        "".join(filter(None, [parsed.text, parsed.title, *(link[1] for link in parsed.links)])).encode()
