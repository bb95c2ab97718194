"""Crawl files: a crawl's settings in YAML, with its seeds and where and when it runs."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml

from crawl_ops.errors import InputError
from crawl_ops.settings.durations import parse_duration
from crawl_ops.settings.model import Settings, validate
from crawl_ops.settings.textfile import read_text

_OWN_KEYS = ("seeds", "masterdir", "backupdir", "schedule", "time_limit", "airflow")
_AS_SPACE = re.compile(r"\xa0|(?<!\\)\t|\t(?=\s*[#\n\0])")  # a backslash can escape a tab


@dataclass(frozen=True)
class CrawlFile:
    settings: Settings
    seeds: tuple[str, ...] = ()
    masterdir: str | None = None
    backupdir: str | None = None
    schedule: str | None = None
    time_limit: float | None = None
    airflow: Mapping[str, Any] = field(default_factory=dict)


class _Loader(yaml.SafeLoader):
    """Takes tabs and no-break spaces for spaces, except inside quoted and block values."""

    def peek(self, index: int = 0) -> str:
        """Return a character as the scanner should see it. Values are copied by `prefix`, so they stay as typed."""
        return " " if _AS_SPACE.match(self.buffer, self.pointer + index) else self.buffer[self.pointer + index]

    def forward(self, length: int = 1) -> None:
        """Move past characters, with a tab stop every four columns."""
        for char in self.buffer[self.pointer : self.pointer + length]:
            super().forward()
            self.column += -self.column % 4 if char == "\t" else 0

    def scan_plain(self) -> yaml.ScalarToken:
        token: yaml.ScalarToken = super().scan_plain()
        token.value = token.value.replace("\u00a0", " ")
        return token

    def scan_block_scalar_indicators(self, start_mark: yaml.Mark) -> tuple[bool | None, int | None]:
        """Read a block's header. If spaces alone indent its first line, a tab after them is part of the value."""
        chomping, indent = super().scan_block_scalar_indicators(start_mark)
        spaces = re.match(r".*\n+( +)\t", self.buffer[self.pointer :])
        return chomping, indent or (len(spaces[1]) - self.indent if spaces and len(spaces[1]) > self.indent else None)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Refuse a repeated key, of which YAML would silently keep the last."""
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f'"{key.value}" is given twice', problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_crawl_file(path: str | Path) -> CrawlFile:
    """Read and check a crawl file. Raise InputError, naming the file, for any flaw in it."""
    path = Path(path)
    values = _load(path)
    for key in values:
        if key not in (*_OWN_KEYS, *Settings.model_fields) and (near := get_close_matches(key, _OWN_KEYS, 1, 0.8)):
            raise InputError(f'{path}: "{key}" is not a setting. Did you mean {near[0]}?')
    own = {key: value for key in _OWN_KEYS if (value := values.pop(key, None)) is not None}
    seeds = own.get("seeds", [])
    seeds = [seeds] if isinstance(seeds, str) else seeds
    if not isinstance(seeds, list) or not all(isinstance(seed, str) for seed in seeds):
        raise InputError(f"{path}: seeds must be a list of URLs, files or folders.")
    if not isinstance(own.get("airflow", {}), dict):
        raise InputError(f"{path}: airflow must be a section, with keys such as pool and queue.")
    try:
        time_limit = parse_duration(str(own["time_limit"])) if "time_limit" in own else None
    except ValueError as error:
        raise InputError(f"{path}: time_limit: {error}") from None
    return CrawlFile(
        settings=validate(values, str(path)),
        seeds=tuple(_beside(path, seed) for seed in seeds),
        time_limit=time_limit,
        airflow=own.get("airflow", {}),
        **{key: str(own[key]) for key in ("masterdir", "backupdir", "schedule") if key in own},
    )


def _load(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"The crawl file {path} does not exist.")
    lines = [line.rstrip(" \x1a") if line.strip() else "" for line in read_text(path).splitlines()]
    try:
        values = yaml.load("\n".join(lines), _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        is_misplaced = "<block end>" in str(error.problem)
        cause = "this line does not line up with those above it. Indent with spaces" if is_misplaced else error.problem
        raise InputError(f"{path}{line}: {cause}.") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is not YAML: {error}") from None
    if not isinstance(values, dict):  # Not even if it is empty: that would reset every setting.
        raise InputError(f'{path} holds no settings. Write lines such as "fetch.delay: 2"; seed files go after `run`.')
    return {str(key): value for key, value in values.items()}


def _beside(path: Path, seed: str) -> str:
    """Resolve a seed that names a file or folder relative to the crawl file. Return any other seed as it is."""
    if "://" not in seed and len(seed) < 256 and (path.parent / seed).exists():
        return str((path.parent / seed).absolute())
    return seed
