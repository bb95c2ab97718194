import pytest

D = "http://a.example/dir"
B = "http://b.example"


def links(parsed):
    return [(target.removeprefix(D), anchor) for target, anchor, *_ in parsed.links]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ('[The *new*\n`api`](api.md#top "title")', [("/api.md", "The new api")]),
        (
            "[a](<b c.md>) [d](e_(f).md) [up](../g)",
            [("/b%20c.md", "a"), ("/e_(f).md", "d"), ("http://a.example/g", "up")],
        ),
        ("[one][R] [two]\n\n[r]: 1.md\n[two]: 2.md\n[unused]: 3.md", [("/1.md", "one"), ("/2.md", "two")]),
        (f"![logo]({B}/logo.png) ![x][i] [![Build](b.svg)](ci)\n\n[i]: i.png", [("/ci", "Build")]),
        (f"`[a](a) {B}/1`\n\n```\n[b](b) {B}/2\n```\n\n    [c](c)\n\n\\[d](d)\n\n<pre>{B}/3</pre>", []),
        (
            f"<{B}/1> and **{B}/2**, ({B}/__init__.py).",
            [(f"{B}/1", f"{B}/1"), (f"{B}/2", ""), (f"{B}/__init__.py", "")],
        ),
        (f"- {B}/1\n- {B}/a_b?c&d\n  more", [(f"{B}/1", ""), (f"{B}/a_b?c&d", "")]),
        (f'<p><a href="x?a&amp;b"><img src="{B}/i.png"></a> {B}/1</p>', [("/x?a&b", ""), (f"{B}/1", "")]),
        ("| a |\n|---|\n| [b](c) |", [("/c", "b")]),
        ("<me@a.example> [top](#top) [mail](mailto:a@b) note[^1]\n\n[^1]: Ibid.", []),
    ],
)
def test_links_are_read_as_commonmark_reads_them(parse, text, found):
    parsed = parse(text, "text/markdown")
    assert (links(parsed), parsed.text, parsed.note) == (found, text, None)


@pytest.mark.parametrize("name", ["README.MD", "a.markdown?raw=1", "llms.txt", "llms-full.txt"])
@pytest.mark.parametrize("label", ["text/plain", "application/octet-stream", "", "text/x-markdown", "text/html"])
@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
def test_markdown_is_known_by_its_name(parse, name, label, codec):
    parsed = parse("# Café\r\n\r\n- [Guide](guide.md): start here".encode(codec), label, url=f"{D}/{name}")
    assert (parsed.content_type, parsed.title, links(parsed)) == ("text/markdown", "Café", [("/guide.md", "Guide")])


def test_markdown_may_start_with_a_tag(parse):
    assert links(parse("<h1>Name</h1>\n\n[a](b)", "", url=f"{D}/README.md")) == [("/b", "a")]


def test_other_files_are_not_markdown(parse):
    assert parse("[a](b)", "text/plain", url=f"{D}/notes.txt").links == []
    assert parse("<!doctype html><p>Not found", "text/plain", url=f"{D}/llms.txt").content_type == "text/html"
    assert parse("<p>Shown as a page", "text/html", url=f"{D}/README.md").content_type == "text/html"


@pytest.mark.parametrize("expected", [False, True])
def test_an_llms_txt_is_no_sitemap(parse, expected):
    parsed = parse(f"# Site\n\n{B}/1\n{B}/2\n", "text/plain", url=f"{D}/llms.txt", sitemap=expected)
    assert (parsed.kind, parsed.title, links(parsed)) == ("page", "Site", [(f"{B}/1", ""), (f"{B}/2", "")])


@pytest.mark.parametrize("piece", ["[", "[a](", "![", ">", "- ", "*a _b ", "<a ", "a <!--"])
def test_runaway_markup_does_not_cost_the_links_after_it(parse, piece):
    assert links(parse(f"x\n\n{piece * 50_000}\n\n[a](b)", "text/markdown")) == [("/b", "a")]


def test_links_are_read_up_to_a_limit(parse, monkeypatch):
    monkeypatch.setattr("crawl_ops.parsing.markdown_files.MAX_TEXT", 10)
    parsed = parse("[a](b)\n[c](d)", "text/markdown")
    assert (links(parsed), parsed.note) == ([("/b", "a")], "only the links in the first 10 characters were read")
