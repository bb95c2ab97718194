import gzip
import io
import pickle
import random
import sys
import tracemalloc
import zipfile
from pathlib import Path

import pytest

from crawl_ops.errors import InputError
from crawl_ops.seeds.reading import BadSeed, Seed, read_seeds
from crawl_ops.settings.textfile import read_text
from crawl_ops.urls.normalise import normalise

A, B = "https://a.example/", "https://b.example/"


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(content, name="seeds.txt"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    results = list(read_seeds([name]))
    return [r for r in results if isinstance(r, Seed)], [r for r in results if isinstance(r, BadSeed)]


def test_a_bad_line_costs_only_itself():
    seeds, bad = read(f"{A}\nshop.example/a\nhttps://docs.example10.1234/x\nhtp://example.org\n")
    assert [seed.url for seed in seeds] == [A, "https://shop.example/a"]
    assert [flaw.line for flaw in bad] == [3, 4]
    assert str(bad[1]) == (
        'seeds.txt, line 4: "htp://example.org" has the scheme "htp"; only http and https are crawled. Skipped.'
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize(("ending", "pack"), [("\n", gzip.compress), ("\r\n", bytes), ("\r", bytes)])
def test_every_way_of_saving_reads_the_same(encoding, ending, pack):
    text = f"{A}\n\n# shops\n  {B}café \n"
    assert read(pack(text.replace("\n", ending).encode(encoding))) == ([Seed(A), Seed(f"{B}caf%C3%A9")], [])
    assert read_text("seeds.txt") == text


@pytest.mark.parametrize(
    ("line", "url"),
    [
        ('"https://a.example/",', A),
        ("<HTTPS://A.EXAMPLE>", A),
        ("\u201ca.example\u201d", A),
        ("\ufeff\u200bhttps://a.example/\xa0", A),
        ("- https://a.example/", A),
        ("//a.example", A),
        ("https://a.example/  # the shop", A),
        ("https://a.example/#top", A),
        ("https://a.example/x,y;z", f"{A}x,y;z"),
        ("https://a.example/?to=https://b.example/", f"{A}?to=https://b.example/"),
        ("https://a.example:8443/@me", "https://a.example:8443/@me"),
        ("Bücher.example:8443/x", "https://xn--bcher-kva.example:8443/x"),
        ("localhost:8000", "http://localhost:8000/"),
        ("docs.localhost", "http://docs.localhost/"),
        ("127.0.0.1/a", "http://127.0.0.1/a"),
        ("[::1]:81", "http://[::1]:81/"),
    ],
)
def test_urls_as_typed(line, url):
    assert read(line) == ([Seed(url)], [])
    assert list(read_seeds([line])) == [Seed(url)]


@pytest.mark.parametrize(
    "line",
    [
        *("Shops", "2026", "1.5", "index.html", "/about", "joe@a.example", "http//a.example", "ftp://a.example/"),
        *(f"https://{A}", f"{A} {B}", f"{A},{B}", f"see {A}"),
        pytest.param(A + "a" * 200_000, id="endless"),
    ],
)
def test_what_is_not_one_url_is_reported(line):
    seeds, bad = read(f"{A}\n{line}\n{B}\n")
    assert seeds == [Seed(A), Seed(B)]
    assert [(flaw.line, flaw.kept) for flaw in bad] == [(2, False)]


@pytest.mark.parametrize(
    "text",
    [
        *(f"{start}hunter2@a.example/" for start in ("https://me:", "me:", "ftp://me:", "https://:", "see http://me:")),
        *(f"https://me:{secret}@a.example/" for secret in ("hunter2/x", "hunter2#x", "hunter2 #x", "x@hunter2")),
    ],
)
def test_a_password_is_refused_and_not_repeated(text):
    for content in (text, f"url,name\n{text},a", f"name,url,link\na,,{text}"):
        seeds, bad = read(content)
        assert (seeds, len(bad)) == ([], 1)
        assert "hunter2" not in f"{bad[0]} {bad[0]!r}"


def test_a_report_cannot_steer_the_terminal():
    assert "\x1b" not in str(read("\x1b[2Jhello")[1][0])


@pytest.mark.parametrize("gap", ["\t", "   ", " \\t "])
def test_nutchs_options_and_labels(gap):
    fields = [A, "nutch.score=4", "nutch.fetchInterval.fixed=60", "nutch.fetchInterval=9", "scope=Domain", "q=a=b"]
    seeds, bad = read(gap.join(fields) + f"\n{B}\n")
    assert (seeds, bad) == ([Seed(A, 4.0, 60.0, True, "domain", None, {"q": "a=b"}), Seed(B)], [])
    assert pickle.loads(pickle.dumps(seeds)) == seeds


@pytest.mark.parametrize(
    "field", ["score=nan", "score=-1", "score=1,500", "interval=0", "interval=soon", "scope=all", "max_pages=1.000"]
)
def test_a_bad_option_keeps_the_url_with_the_default(field):
    seeds, bad = read(f"{A}\t{field}\n")
    assert seeds == [Seed(A)]
    assert [(flaw.text, flaw.kept) for flaw in bad] == [(field, True)]


@pytest.mark.parametrize(
    "content",
    [
        f"url,score,max_pages,team\n{A},1.5,2000,blue\n{B},,,\n",
        f"# url,score,max_pages,team\n{A},1.5,2000,blue\n# off,1,1,x\n{B},,,\n",
        "sep=;\nOur sites, 2026;;;\n;;;\nteam;Web Site;Score;Max Pages\nblue;a.example;1,5;2 000\n;b.example;;\n",
        f'"team", "Where", "score", "max_pages"\n"blue", "{A}", "\uff11.\uff15", "2,000"\n"", "{B}", "", ""\n',
        f"Report\n\nteam\tURL\tnutch.score\tmax_pages\nblue\0\t{A}\t1.5\t2000\nteam\tURL\tx\ty\n\t{B}\n",
        f"url|score|max_pages|team\n{A}|1.5|2000.0|blue\n{B}\n",
    ],
)
def test_tables_read_alike(content):
    assert read(content) == ([Seed(A, score=1.5, max_pages=2000, metadata={"team": "blue"}), Seed(B)], [])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("s.csv", f"{A},shop\n{B},news\n"),
        ("s.txt", f"1,{A}\n2,{B}\n"),
        ("s.txt", "a.example;shop\nb.example;news\n"),
        ("s.txt", f"{A},\n{B},\n"),
        ("s.txt", f"shop\t{A}\nnews\t{B}\n"),
        ("s.csv", f'URL\n"{A}"\n{B}\n'),
        ("s.txt", f"# url, then options\n{A}\n{B}\n"),
    ],
)
def test_tables_without_a_header_or_with_one_column(name, content):
    assert read(content, name) == ([Seed(A), Seed(B)], [])


def test_the_column_named_url_wins():
    assert read(f"logo,domain,url\n{B}l.png,c.example,{A}\n")[0][0].url == A


def test_an_open_quote_spoils_one_row_and_cells_may_span_lines():
    seeds, bad = read(f'url,note\n{A},"open\n{B},"two\nlines"\nnonsense,x\n{A}x,y,z\n')
    assert [seed.metadata["note"] for seed in seeds] == ["open", "two\nlines", "y"]
    assert [(flaw.line, flaw.kept) for flaw in bad] == [(5, False), (6, True)]


def test_a_folder_is_read_in_order_and_its_strays_are_reported():
    Path("urls/old").mkdir(parents=True)
    for name, content in {"2": B, "1.txt": A, ".1.txt.crc": "\0\1", "_SUCCESS": "", "3.pdf": "%PDF-1.7"}.items():
        Path("urls", name).write_text(content)
    first, second, *bad = read_seeds(["urls"])
    assert (first, second, [flaw.place for flaw in bad]) == (Seed(A), Seed(B), ["urls/3.pdf", "urls/old"])
    with pytest.raises(InputError, match="holds no seed file"):
        list(read_seeds(["urls/old"]))


def test_a_file_in_another_code_page_is_reported_and_the_rest_of_its_folder_is_read():
    Path("urls").mkdir()
    Path("urls/1.txt").write_text(f"{A}привет", "cp1251")
    Path("urls/2.txt").write_text(B)
    bad, seed = read_seeds(["urls"])
    assert str(bad) == "urls/1.txt: line 1: this is not UTF-8 or Windows-1252. Save the file as UTF-8. Skipped."
    assert seed == Seed(B)


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(A.encode("utf-16")))))
    assert list(read_seeds(["-", B])) == [Seed(A), Seed(B)]


@pytest.mark.parametrize("name", ["seeds.txt", "SEEDS.CSV", "./x", "urls/", "urls", "/no/a.example", r"C:\s.txt", ""])
def test_a_missing_file_is_not_taken_for_a_host(name):
    with pytest.raises(InputError, match="no file or folder"):
        read_seeds([A, name])


def workbook():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (workbook(), "spreadsheet"),
        (bytes(range(256)), "binary data"),
        (gzip.compress(A.encode() * 50)[:-12], "incomplete gzip"),
        (b'<?xml version="1.0"?><urlset/>', "by its URL"),
    ],
    ids=["xlsx", "binary", "gzip", "xml"],
)
def test_other_kinds_of_file_are_refused(content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_memory_does_not_grow_with_the_file():
    Path("big.txt").write_text("".join(f"{A}{'p' * 200}/{n}\n" for n in range(20_000)) + "x" * 4_000_000)
    tracemalloc.start()
    try:
        count = sum(1 for _ in read_seeds(["big.txt"]))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert count == 20_001
    assert peak < 1_500_000


def test_random_input_gives_seeds_reports_or_a_refusal():
    words = [A, "b.example", "url", "score", "score=1e999", "interval=", "http://", "[::1]", "é", "\ufeff", "1,5"]
    pieces = [piece.encode() for piece in (*words, *'\n\n\n\r\t,,;|""\'# =@:\0')] + [b"\xff", b"\xff\xfe", b"\x1f\x8b"]
    chance, found = random.Random(1), 0
    for _ in range(1500):
        try:
            seeds, bad = read(b"".join(chance.choices(pieces, k=chance.randrange(40))), "s.csv")
        except InputError:
            continue
        assert all(normalise(seed.url) == seed.url for seed in seeds)
        assert all(str(flaw).isprintable() for flaw in bad)
        found += len(seeds)
    assert found > 100
