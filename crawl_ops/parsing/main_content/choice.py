"""Find a page's headline, and the block that holds what the page has to say."""

import re
from itertools import accumulate

from crawl_ops.parsing.main_content.furniture import is_chapter, is_main
from crawl_ops.parsing.main_content.outline import Block, Outline

_WORD = re.compile(r"\w+")
_HALF_WEIGHT = 10_000
"""Prose counts half as much this far after the headline, where other stories and comments follow the first."""
_RUNNING_TEXT = 600
"""A block with this much in paragraphs of its own is the story, however long a table or listing inside it is."""
_LIST_PARTS = frozenset({"table", "thead", "tbody", "tr", "ul", "ol", "li", "blockquote"})


def find_headline(outline: Outline, title: str) -> Block | None:
    """Return the heading that best matches the page's title, or else its first `<h1>`."""
    title_words = set(_WORD.findall(title.lower()))

    def fit(heading: Block) -> float:
        words = set(_WORD.findall(heading.own_text[:500].lower()))
        common = len(words & title_words)
        shared = common**2 / len(words) if common * 2 > len(words) or common > 2 else 0
        if heading.tag != "h1":
            return 1 if words and words == title_words else shared - 1.5
        # A site's name in its banner is often an <h1> too, and a link.
        return (2 * shared + 1.5 if shared else 0.1) / (2 if heading.linked == heading.size else 1)

    headings = [block for block in outline.blocks if block.tag in ("h1", "h2", "h3") and block.size]
    best = max(headings, key=fit, default=None)
    return best if best and fit(best) > 0 else None


class Weights:
    """How much of a page's prose each block holds, with the most weight on that which follows the headline."""

    def __init__(self, outline: Outline, headline: Block | None) -> None:
        weights, passed = [0.0] * len(outline.blocks), 0
        weights[0] = outline.body.own_prose
        for block in outline.inside(outline.body):
            if block.own_prose:
                weights[block.start] = block.own_prose / (1 + passed / _HALF_WEIGHT)
                passed += block.own_prose if headline and block.start >= headline.start else 0
        self._before = [0.0, *accumulate(weights)]

    def __getitem__(self, block: Block) -> float:
        return self._before[block.end] - self._before[block.start]


def marked_main(outline: Outline, weights: Weights) -> Block:
    """Return the page's `<main>`, unless that holds little of its prose. Else return the body."""
    body = outline.body
    marked = (block for block in outline.inside(body) if block.size and is_main(block))
    return next((block for block in marked if weights[block] * 5 >= weights[body]), body)


def marked_article(outline: Outline, main: Block, weights: Weights) -> Block:
    """Return the `<article>` that holds most of the prose. Without one, return `main`."""
    heavy = (block for block in outline.inside(main) if weights[block] * 2 > weights[main])
    articles = (block for block in heavy if block.tag == "article" or block.element.attr("itemprop") == "articleBody")
    return next(articles, main)


def find_story(frame: Block, weights: Weights) -> Block:
    """Return the innermost block that still holds most of the prose of `frame`."""
    story = block = frame
    least = weights[frame] * 0.65
    while least and (inner := next((child for child in block.children if weights[child] >= least), None)):
        if is_chapter(inner) or block.paragraphs - inner.own_prose > _RUNNING_TEXT:
            break
        block = inner
        if block.tag not in _LIST_PARTS and (block.children or block.tag in ("div", "td", "section")):
            story = block
    return story
