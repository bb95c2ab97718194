"""The text and links of a Word, PowerPoint or RTF file, from the blocks that anydoc reads it into."""

from collections.abc import Iterable, Iterator
from typing import Literal

import anydoc

from crawl_ops.parsing.compound_files import DAMAGED, ENCRYPTED
from crawl_ops.parsing.links import Links


def block_text(body: bytes, kind: Literal["doc", "ppt", "rtf"], links: Links) -> Iterator[str]:
    """Yield the text in pieces, with notes last, and add the hyperlinks. A ValueError names what is wrong."""
    try:
        document = anydoc.to_document(body, kind)
    except anydoc.EncryptedError as error:
        raise ValueError(ENCRYPTED) from error
    except (anydoc.MalformedError, anydoc.MissingPartError) as error:
        raise ValueError(f"{DAMAGED} ({error})") from error
    except BaseException as error:
        # A panic in Rust is no Exception, and its class cannot be imported. A time-out must pass.
        if type(error).__name__ == "PanicException":
            raise ValueError(f"{DAMAGED} ({error})") from error
        raise
    yield from _blocks(document.blocks, links)
    for note in document.notes:
        yield from _blocks(note.blocks, links)


def _blocks(blocks: Iterable[anydoc.Block], links: Links) -> Iterator[str]:
    for block in blocks:
        if content := block.content:
            yield _inlines(content, links) + "\n"
        elif table := block.table:
            for row in table.grid:
                for cell in filter(None, (slot.cell for slot in row)):
                    yield from (piece.replace("\n", " ") for piece in _blocks(cell.blocks, links))
                yield "\n"
        elif items := block.list:
            for item in items.items:
                yield from _blocks(item.blocks, links)
        elif text := block.text:
            yield text + "\n"
        else:
            yield from _blocks(block.blocks or (), links)


def _inlines(inlines: Iterable[anydoc.Inline], links: Links) -> str:
    pieces = []
    for inline in inlines:
        if target := inline.target:
            pieces.append(_inlines(inline.content or (), links))
            if target.kind != "anchor" and not links.full:
                links.add(target.value, pieces[-1])
        else:
            pieces.append("\n" if inline.kind == "line_break" else inline.text or "")
    return "".join(pieces)
