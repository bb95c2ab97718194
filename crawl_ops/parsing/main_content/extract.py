"""Cut a page down to its main content."""

from turbohtml import Element

from crawl_ops.parsing.main_content.choice import Weights, find_headline, find_story, marked_article, marked_main
from crawl_ops.parsing.main_content.furniture import CONTROLS, clear_controls, is_part_of_story, remove_furniture
from crawl_ops.parsing.main_content.outline import Block, Outline
from crawl_ops.parsing.main_content.pruning import (
    DATA,
    remove_link_blocks,
    remove_repeats,
    remove_stranded_headings,
    remove_strays,
)

_STORY = 400
"""The least prose that makes a story. A page with less is a listing or an index, whose links are its content."""


def cut_to_main(body: Element, title: str) -> Element:
    """Return the element that holds a page's main content, with all else taken out of it."""
    outline, headline, main, weights = _without_furniture(body, title)
    frame = marked_article(outline, main, weights)
    story = find_story(frame, weights)
    is_story = story.prose >= _STORY and main.prose * 4 >= main.size
    if is_story:
        _remove_after(story, frame, keep_plain=frame is not outline.body)
    else:
        story = frame = main
    main = _from_headline(outline, headline, story, frame)
    if is_story:
        remove_link_blocks(outline, main, headline)
    remove_repeats(outline, main)
    if is_story:
        remove_strays(outline, main, headline)
        remove_stranded_headings(outline, main, headline)
    return main.element


def cut_furniture(body: Element, title: str) -> Element:
    """Return the page's `<main>` or body without its furniture. It keeps all that `cut_to_main` might, and more."""
    return _without_furniture(body, title)[2].element


def _without_furniture(body: Element, title: str) -> tuple[Outline, Block | None, Block, Weights]:
    clear_controls(body)
    outline = Outline(body)
    headline = find_headline(outline, title)
    remove_furniture(outline, headline)
    weights = Weights(outline, headline)
    return outline, headline, marked_main(outline, weights), weights


def _remove_after(story: Block, frame: Block, *, keep_plain: bool) -> None:
    """Remove what follows the story, except code, data, notes and further chapters."""
    block = story
    while block is not frame and block.parent:
        for later in block.parent.children:
            if later.start <= block.start or later.is_removed or later.tag == "pre" or later.has(DATA):
                continue
            is_plain = keep_plain and not later.linked and not later.has(f"img, {CONTROLS}")
            if not (is_plain or is_part_of_story(later)):
                later.remove()
        block = block.parent


def _from_headline(outline: Outline, headline: Block | None, story: Block, frame: Block) -> Block:
    """Return a block that runs from the headline to the end of the frame, and remove what else it holds."""
    first = story
    if headline and headline.start < story.start:
        first = headline
    elif headline and story.holds(headline):
        before = sum(block.own_prose for block in outline.inside(story) if block.end <= headline.start)
        first = headline if before * 5 <= story.prose else story
    main = frame
    while not main.holds(first) and main.parent:
        main = main.parent
    for block in outline.inside(main):
        if block.end <= first.start or block.start >= frame.end:
            block.remove()
    return main
