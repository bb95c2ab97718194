import pyromark
import pytest
import turbohtml

NUMBERED = "<table><tr><td class=linenos><pre>1\n2</pre><td class=code><pre>if a:\n    b()</pre></table>"
ROWS = "<table><tr><td>1<td class=blob-code>if a:<tr><td>2<td class=blob-code>    b()</table>"
SIGNATURE = (
    "<dl><dt class='sig py'><span class=descname>f</span>(<em class=sig-param>*args</em>, <em class=sig-param>**kw</em>"
    ")<a class=headerlink href=#f>¶</a><dd>Call.</dl>"
)


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<pre>if a:\n    b()</pre>", "```\nif a:\n    b()\n```"),
        (NUMBERED, "```\nif a:\n    b()\n```"),
        ("<pre><span class=ln>1</span>a\n<span class=ln>2</span>b</pre>", "```\na\nb\n```"),
        ("<pre><div>a</div><div>b</div></pre>", "```\na\nb\n```"),
        ("<pre><code class='hljs language-c++'>a</code></pre>", "```c++\na\n```"),
        ("<div class=highlight-python3><div class=highlight><pre>a</pre></div></div>", "```python3\na\n```"),
        ("<pre data-lang=sql>a</pre>", "```sql\na\n```"),
        ("<pre class=language-none>a</pre>", "```\na\n```"),
        ("<pre data-lang='x`\ny'>```</pre>", "````\n```\n````"),
        (ROWS, "```\nif a:\n    b()\n```"),
    ],
)
def test_code_is_fenced_with_its_language_and_without_line_numbers(markdown, html, expected):
    assert markdown(html) == expected


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        (SIGNATURE, "`f(*args, **kw)`"),
        ("<ul><li><input type=checkbox checked> Done<li><input type=checkbox> Open</ul>", "- [x] Done\n- [ ] Open"),
        ("<div class='admonition warning'><p>Back up first.</div>", "**Warning:** Back up first."),
        ("<div class='admonition note'><p class=admonition-title>Note<p>Mind.</div>", "Note\n\nMind."),
        ("<ol reversed><li>a<li>b</ol>", "- (2) a\n- (1) b"),
        ("<ol start=4><li>a<li>b</ol>", "4. a\n5. b"),
        ("<p>10<sup>6</sup> and <math alttext='a_1 * b_2'></math>", "10^6 and $a_1 * b_2$"),
        ("<div role=tablist><button role=tab>pip</button><button role=tab>conda</button></div>", "pip conda"),
        ("<h2>Use<a href=#use>¶</a></h2>", "## Use"),
        ("<a href=more#x>More</a>", "[More](http://a.example/dir/more#x)"),
        ("<a href=/c><h2>Card</h2><p>Text</p></a>", "## [Card](http://a.example/c)\n\nText"),
        ("<img alt='A\n cat' src=blank.gif data-src=cat.jpg>", "![A cat](http://a.example/dir/cat.jpg)"),
        ("one<br><br>two", "one\n\ntwo"),
    ],
)
def test_markdown_says_what_the_page_says(markdown, html, expected):
    assert expected in markdown(html)


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<hr><p>a&nbsp;<p>&nbsp;<div><i></i></div><hr><hr><p>b<hr>", "a\n\n---\n\nb"),
        ("<p>&amp;#160;", "\\&#160;"),
        ("<pre>&amp;#160;\n\n\n```\n---\n\n---</pre><p><b></b><p>a", "````\n&#160;\n\n\n```\n---\n\n---\n````\n\na"),
    ],
)
def test_spacers_go_except_in_code(markdown, html, expected):
    assert markdown(html) == expected


def rendered(markdown):
    return turbohtml.parse(pyromark.html(markdown, options=pyromark.Options.ENABLE_TABLES))


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("<tr><td rowspan=2>1<td>2<td>3<tr><td>4<td>5", [["1", "2", "3"], ["", "4", "5"]]),
        ("<tr><td colspan=2>1<td>2", [["1", "", "2"]]),
        ("<tr><td>1<tr><td>2<td>a|b<td><p>x<p>y", [["1", "", ""], ["2", "a|b", "x y"]]),
    ],
)
def test_values_stay_in_their_columns(markdown, rows, expected):
    table = rendered(markdown(f"<table><tr><th>A<th>B<th>C{rows}</table>"))
    assert [[cell.text for cell in row.select("td")] for row in table.select("tbody tr")] == expected


def test_a_table_that_lays_out_a_page_is_no_table(markdown):
    assert markdown("<table><tr><td><h1>Head</h1><p>One<td><p>Two</table>") == "# Head\n\nOne\n\nTwo"


@pytest.mark.parametrize(
    "html",
    [
        "&lt;script>x&lt;/script> [a](javascript:x) ![b](//c)",
        "<a href='javascript:go()'>Go</a>",
        "<a href='/a#) <script>x</script> ('>Go</a>",
        "<img src='javascript:x' alt='](x) <script>'><img src=/a alt='](x) <script>'>",
        "a<b>.x.</b>b<i><b> </b></i><u>c</u><kbd>d</kbd>",
        "<math alttext='<script>x</script> [a](javascript:x)'></math>",
        "<table><tr><th>A<tr><td><ul><li>&lt;script><li>b</ul><pre>&lt;script></pre></table>",
        "<code>`&lt;script>`</code>",
        "<li><blockquote>" * 40 + "a",
        "<ul><li><blockquote>" * 40 + "<span onclick=x>&lt;script></span>",
    ],
)
def test_crawled_text_stays_text(markdown, html):
    found = rendered(markdown(f"<p>Start.</p>{html}"))
    assert found.find("body").text.startswith("Start.")
    assert not found.select("script, span, div, u, kbd, b, i, a:not([href^='http://a.example/'])")
