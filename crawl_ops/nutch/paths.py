"""Nutch names a crawl's parts, such as crawl/crawldb and crawl/segments/2026…, where JobStream names the crawl."""

import posixpath
from collections.abc import Iterable, Sequence
from pathlib import Path

from crawl_ops.batches.split import unfinished_split
from crawl_ops.errors import InputError
from crawl_ops.nutch.arguments import Call
from crawl_ops.storage.crawl import Crawl
from crawl_ops.storage.filesystems.locations import open_filesystem
from crawl_ops.storage.filesystems.protocol import FileSystem
from crawl_ops.storage.segments import SegmentFolder

OWNER = ".crawl"
"""In the output of mergesegs: the location of the crawl that the segments belong to."""


def crawl_at(path: str, part: str = "crawldb") -> Crawl:
    """The crawl of CRAWL/part, or of the crawl's own folder. It need not exist."""
    location = open_filesystem(path).location.removesuffix("/current")
    parent, name = posixpath.split(location)
    return Crawl.at(parent if name == part else path)


def existing(crawl: Crawl) -> Crawl:
    if crawl.exists():
        return crawl
    if any(crawl.fs.list("crawldb/current")):
        raise InputError(
            f"{crawl.location} was made by Nutch. Dump it with `bin/nutch readdb CRAWLDB -dump OUT`, "
            "and read that into a new folder with `jobstream import OUT -m FOLDER`."
        )
    raise InputError(f"There is no crawl at {crawl.location}. Begin one: jobstream nutch inject crawl/crawldb urls")


def is_part(crawl: Crawl, path: str, part: str) -> bool:
    given, own = open_filesystem(path).location, f"{crawl.location}/{part}"
    return given == own or ("://" not in given + own and Path(given).resolve() == Path(own).resolve())


def check_part(crawl: Crawl, path: str, part: str) -> None:
    if not is_part(crawl, path, part):
        raise InputError(f"A crawl is one folder, so its {part} cannot be at {path}. Write {crawl.location}/{part}.")


def crawl_of_segment(path: str) -> Crawl:
    return _crawl_of_segments(posixpath.dirname(open_filesystem(path).location), path)


def crawl_of_named(call: Call, paths: Sequence[str]) -> Crawl:
    """The crawl of some segments, or of those that -dir names."""
    _check_named(call, paths)
    return crawl_of_segment(paths[0]) if paths else _crawl_of_segments(call.flags["-dir"], call.flags["-dir"])


def segment_name(crawl: Crawl, path: str) -> str:
    parent, name = posixpath.split(open_filesystem(path).location)
    if not _is_copy(crawl, parent):
        check_part(crawl, parent, "segments")
    if not (crawl.current().has_applied(name) or crawl.fs.stat(SegmentFolder(crawl, name).split)):
        raise InputError(f"There is no segment {path}. List them: jobstream nutch readseg -list -dir {parent}")
    return name


def segment_names(call: Call, crawl: Crawl, paths: Sequence[str]) -> list[str]:
    """The segments that are named, and with -dir all that have not been merged away or rolled back. Oldest first."""
    _check_named(call, paths)
    names = {segment_name(crawl, path) for path in paths}
    if (folder := call.flags.get("-dir")) is None:
        return sorted(names)
    if _is_copy(crawl, folder):
        return sorted(names | {info.path.split("/")[0] for info in open_filesystem(folder).list() if "/" in info.path})
    check_part(crawl, folder, "segments")
    master = crawl.current()
    splits = (info.path.split("/")[1] for info in crawl.fs.list("segments") if info.path.endswith("/split.json"))
    waiting = {name for name in splits if unfinished_split(crawl, name)}
    return sorted(names | waiting | {segment.name for segment in master.segments})


def new_folder(path: str) -> FileSystem:
    folder = open_filesystem(path)
    root = folder.local_path("")
    if (root and root.is_file()) or any(folder.list()):
        raise InputError(f"{path} already exists. Remove it, or name another folder.")
    return folder


def write_output(crawl: Crawl, folder: str, name: str, lines: Iterable[str]) -> int:
    """Write a file into a new folder, whole or not at all. Returns the number of lines."""
    target, scratch = new_folder(folder), crawl.scratch(".txt")
    with scratch.open("w", encoding="utf-8", errors="replace", newline="") as file:
        count = sum(1 for line in lines if file.write(f"{line}\n"))
    target.put(name, scratch)
    return count


def _check_named(call: Call, paths: Sequence[str]) -> None:
    if not paths and "-dir" not in call:
        raise call.syntax.misuse("Name a segment, or all of them with -dir.")


def _crawl_of_segments(folder: str, typed: str) -> Crawl:
    crawl = crawl_at(folder, "segments")
    if is_part(crawl, folder, "segments") and (crawl.exists() or not _owner(folder)):
        return existing(crawl)
    if owner := _owner(folder):
        return existing(crawl_at(owner))
    raise InputError(f"{typed} is not in a crawl's segments folder. Name a segment such as crawl/segments/NAME.")


def _owner(folder: str) -> str | None:
    files = open_filesystem(folder)
    return files.read(OWNER).decode(errors="replace") if files.stat(OWNER) else None


def _is_copy(crawl: Crawl, folder: str) -> bool:
    return not is_part(crawl, folder, "segments") and _owner(folder) == crawl.location
