import pytest

KATEX = (
    "<span><math><mi>x</mi><annotation encoding=application/x-tex>x^2</annotation></math></span>"
    "<span aria-hidden=true>x2</span>"
)


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("10<sup>6</sup>", "10^6"),
        ("2<sup>n + 1</sup>, 10<sup>-3</sup>m", "2^(n + 1), 10^-3 m"),
        ("the 4<sup>th</sup> Acme<sup>®</sup>", "the 4th Acme®"),
        ("in 1999<sup><a href=#n>2</a></sup>", "in 1999[2]"),
        ("101<sub>2</sub>, x<sub>i</sub>, CO<sub>2</sub>", "101_2, x_i, CO2"),
        ("<math><mfrac><mn>1</mn><mn>2</mn></mfrac></math>", "1/2"),
        (KATEX, "$x^2$"),
        ("<table><tr><td><span style='display:none'>000412</span>412</table>", "412"),
        ("<table><tr><td><span hidden>Smith, Ann</span> Ann Smith</table>", "Ann Smith"),
        ("It began<span hidden>and then went on</span>", "It began and then went on"),
        ("<ruby>東<rp>(</rp><rt>とう</rt><rp>)</rp>京<rt>きょう</rt></ruby>都", "東京都"),
        ("pg_stat_\u200bactivity, in\u2060to, un<wbr>til", "pg_stat_activity, into, until"),
        ("ภาษา\u200bไทย", "ภาษา\u200bไทย"),
        ("<label>pip</label><label>conda</label>", "pip conda"),
        ("<span role=tab>pip</span><span role=tab>conda</span>", "pip conda"),
        ("<a href=#a>pip</a><a href=#b>conda</a>", "pip conda"),
        ("<del>$20</del><ins>$15</ins>", "$20 $15"),
    ],
)
def test_words_and_numbers_keep_their_meaning(parse, html, text):
    parsed = parse(html, markdown=True)
    assert parsed.text == text
    assert parsed.markdown.replace("\\", "").replace("~~", "") == text or "<a" in html
