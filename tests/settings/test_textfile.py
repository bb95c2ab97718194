import gzip
import io
import random
import sys

import pytest

from crawl_ops.errors import InputError
from crawl_ops.settings.textfile import LONGEST_LINE, read_lines, read_text

URL = "https://a.example/"
PLAIN = f"{URL}page\n".encode()
WESTERN = ["café", "œuvres", "Größe", "España", "Tromsø", "naïve", "£5", "©2026", "Joe\u2019s", "ÉTÉ", "\xa0"]
OTHERS = [("привет", "cp1251"), ("привет", "koi8-r"), ("東京", "cp932"), ("新闻", "gbk"), ("뉴스", "cp949")]


def lines(data):
    return list(read_lines(io.BytesIO(data), "seeds.txt"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("text", ["", "+.\n", "127.0.0.1\n", f"{URL}привет/東京\n", "a" * 511 + "😀\n"], ids=len)
def test_unicode_is_read_without_a_warning(tmp_path, caplog, text, encoding):
    (tmp_path / "file").write_bytes(text.encode(encoding))
    assert (read_text(tmp_path / "file"), caplog.messages) == (text, [])


@pytest.mark.parametrize("word", WESTERN)
@pytest.mark.parametrize("before", [0, 20_000])
def test_windows_1252_is_read_wherever_it_starts_with_one_warning(caplog, word, before):
    found = lines((PLAIN * before + f"{URL}{word}\n".encode("cp1252")) * 2)
    assert found[before] == found[-1] == URL + word
    assert caplog.messages == [
        f"seeds.txt, line {before + 1}: read as Windows-1252. If it is not, save the file as UTF-8."
    ]


@pytest.mark.parametrize(("word", "encoding"), OTHERS)
@pytest.mark.parametrize(("before", "pack"), [(0, bytes), (20_000, gzip.compress)])
def test_another_code_page_is_refused_with_its_line(word, encoding, before, pack):
    with pytest.raises(InputError, match=rf"seeds.txt, line {before + 1}: .* Save the file as UTF-8"):
        lines(pack(PLAIN * before + f"{URL}{word}".encode(encoding)))


def test_a_comment_may_be_in_any_code_page_but_a_numbered_row_may_not(caplog):
    assert (lines(f"# магазины\n{URL}".encode("cp1251"))[1:], caplog.messages) == ([URL], [])
    with pytest.raises(InputError, match="line 1"):
        lines(f"#1,{URL}магазины".encode("cp1251"))


def test_utf_8_and_windows_1252_may_share_a_file():
    assert lines("привет\n".encode() + "café\n".encode("cp1252")) == ["привет", "café"]


def test_windows_1252_is_read_where_the_detector_is_not_installed(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "chardetng_py", None)
    assert (lines("café".encode("cp1252")), len(caplog.messages)) == (["café"], 1)


@pytest.mark.parametrize("length", [LONGEST_LINE - 1, LONGEST_LINE, 2 * LONGEST_LINE - 1, 5 * LONGEST_LINE])
@pytest.mark.parametrize("before", [0, 100])
def test_a_long_line_is_cut_and_its_neighbours_are_kept(length, before):
    assert lines(b"a\n" * before + b"x" * length + b"\n\nb") == [
        *"a" * before,
        "x" * min(length, LONGEST_LINE),
        "",
        "b",
    ]


@pytest.mark.parametrize("start", [b"", b"\0\0\0\x18ftyp", b"\0\1", b"\x89PNG\r\n", b"%PDF-"])
def test_binary_data_is_refused(start):
    with pytest.raises(InputError, match="binary data"):
        lines(start + random.Random(1).randbytes(2000))


def test_a_pipe_may_deliver_a_byte_at_a_time_and_stays_open():
    class Slow(io.BytesIO):
        def readinto(self, buffer):
            return super().readinto(memoryview(buffer)[:1])

    pipe = io.BufferedReader(Slow(gzip.compress(URL.encode("utf-32"))))
    assert (list(read_lines(pipe, "standard input")), pipe.closed) == ([URL], False)
