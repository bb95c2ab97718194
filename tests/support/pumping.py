"""Looking for a text on which a regular expression takes more than linear time.

Texts have the form prefix + unit * repeats + suffix, and are cut from random walks through the expression itself.
`re` cannot count its steps, so the measure is this thread's CPU time, which other processes do not add to.
"""

import random
import re
import signal
import time
from dataclasses import dataclass
from functools import cache
from re import _compiler, _parser
from re import _constants as op

SLOW = 10e-6
"""Seconds for each character. Linear work takes tens of nanoseconds, and quadratic work passes any such limit."""
_LEAST_SECONDS = 0.1
_FASTEST_STEP = 0.05e-9  # Quadratic work takes at least this for each character and repeat.
_FEW, _MANY = 36, 1000  # A counted repeat may fail, and so backtrack, only where there are few.
_LONGEST_UNIT = 60
_COMMON = "aZ0 \n_-/!\0é"
_ONE_CHARACTER = (op.LITERAL, op.NOT_LITERAL, op.IN, op.ANY)
_REPEATS = (op.MAX_REPEAT, op.MIN_REPEAT, op.POSSESSIVE_REPEAT)


@dataclass(frozen=True)
class Pumped:
    prefix: str
    unit: str
    suffix: str

    def text(self, repeats):
        return self.prefix + self.unit * repeats + self.suffix

    def __str__(self):
        return f"{self.prefix!r} + {self.unit!r} * n + {self.suffix!r}"


def slow_text(pattern, method, tries, seed=0):
    """Return a `Pumped` on which a method of the pattern is slow, or None. `tries` counts for each of its repeats."""
    previous = signal.getsignal(signal.SIGVTALRM)
    try:
        for pumped in _Walker(pattern, seed).pumped(tries):
            if _is_slow(pattern, method, pumped) and _is_slow(pattern, method, pumped):
                return pumped
        return None
    finally:
        signal.signal(signal.SIGVTALRM, previous)


def _is_slow(pattern, method, pumped):
    """Lengthen the text until it is too slow to be linear, or too fast to be quadratic. Noise only adds a round."""
    repeats = _FEW
    while True:
        text = pumped.text(repeats)
        given = text.encode("latin-1") if isinstance(pattern.pattern, bytes) else text
        limit = max(_LEAST_SECONDS, SLOW * len(text))
        seconds = _seconds(getattr(pattern, method), given, limit)
        if seconds >= limit:
            return True
        if repeats >= _MANY and seconds < _FASTEST_STEP * repeats * len(text):
            return False
        repeats = max(_MANY, repeats * 4)


def _seconds(call, text, limit):
    """Return the CPU time of a call, which is interrupted soon after `limit`."""

    def interrupt(*_):
        nonlocal running
        if running and time.thread_time() - start >= limit:  # The timer also counts other threads.
            running = False
            raise TimeoutError

    signal.signal(signal.SIGVTALRM, interrupt)
    start, running = time.thread_time(), True
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, limit, 0.01)
        call(text)
        running = False
    except TimeoutError:
        pass
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return time.thread_time() - start


class _Walker:
    """Makes texts that an expression matches, or nearly, from the characters that it names."""

    def __init__(self, pattern, seed):
        self._random = random.Random(seed)
        self._tree = _parser.parse(pattern.pattern, pattern.flags)
        nodes = list(_nodes(self._tree))
        self._reached = {}  # For each repeat, the shortest text that led to it, and its body.
        self._repeats = _count_repeats(self._tree)
        # Only a repeat can be slow, so the one branch in fifty that has one must be taken often.
        self._weights = {id(part): 1 + 30 * _count_repeats(part) for node in nodes for part in _parts(*node)}
        atoms = list(dict.fromkeys(_atom(kind, value) for kind, value in nodes if kind in _ONE_CHARACTER))
        named = dict.fromkeys([*_COMMON, *(chr(code) for atom in atoms for code in _codes(atom))])
        self._accepted = {atom: [each for each in named if _matcher(atom)(each)] for atom in atoms}
        # One character stands for all that the classes treat alike, so that a long keyword does not crowd out the rest.
        classes = [self._accepted[atom] for atom in atoms if atom[0] is not op.LITERAL]
        kinds = {(each.isalnum() or each, *(each in accepted for accepted in classes)): each for each in named}
        self._alphabet = list(kinds.values())
        for atom, accepted in self._accepted.items():
            self._accepted[atom] = [each for each in accepted if each in self._alphabet] or accepted

    def pumped(self, tries):
        found, tries = {}, tries * self._repeats or 10
        for _ in range(tries * 3):
            found[self._cut()] = None
            if len(found) == tries:
                break
        every = dict.fromkeys([*self._at_each_repeat(), *self._short_words(), *found])
        return [each for each in every if 0 < len(each.unit) <= _LONGEST_UNIT]

    def _at_each_repeat(self):
        """Yield, for each repeat that the walks have reached, copies of the way to it and runs of what it takes."""
        for prefix, body in self._reached.values():
            yield Pumped("", prefix, "")
            if len(body) == 1 and body[0][0] in _ONE_CHARACTER:
                yield from (Pumped(prefix, each, "a\n!") for each in self._accepted[_atom(*body[0])])

    def _short_words(self):
        """Return runs of one class with a word boundary at every character, where a search for `\\b` starts afresh."""
        units = (
            letter + mark
            for accepted in self._accepted.values()
            for letter in filter(str.isalnum, accepted)
            for mark in [each for each in accepted if not each.isalnum() and each != "_"][:2]
        )
        return [Pumped("", unit, "") for unit in dict.fromkeys(units)]

    def _cut(self):
        choice, text, loops = self._random.choice, [], []
        self._walk(self._tree, text, loops)
        start, end = sorted(self._random.randint(0, len(text)) for _ in range(2))
        kind = choice(("loop", "loop", "attempt", "slice", "stray"))
        if kind == "loop" and loops:  # One round of a repeat, which another part may match too.
            start, end = choice(loops)
        elif kind == "attempt":  # The start of a match, which a search tries again at each copy.
            start = 0
        prefix, unit = "".join(text[:start]), "".join(text[start:end])
        if kind == "stray" or not unit:
            unit = choice(("", unit)) + choice(self._alphabet)
        stray = choice(self._alphabet)
        return Pumped(prefix, unit, choice(("", stray, stray + choice(self._alphabet), "".join(text[end:-1]) + stray)))

    def _walk(self, nodes, text, loops):
        """Add the characters of one path to `text`, and the span of each round of a repeat to `loops`."""
        for kind, value in nodes:
            if kind in _ONE_CHARACTER:
                text.append(self._random.choice(self._accepted[_atom(kind, value)] or self._alphabet))
            elif kind in _REPEATS:
                least, most, body = value
                prefix = "".join(text)
                if most > 1 and len(prefix) <= len(self._reached.get(id(body), [prefix])[0]):
                    self._reached[id(body)] = prefix, body
                for _ in range(min(most, (least if least <= 32 else 1) + self._random.choice((0, 1, 1, 2)))):
                    start = len(text)
                    self._walk(body, text, loops)
                    if most > 1:
                        loops.append((start, len(text)))
            elif kind in (op.ASSERT, op.ASSERT_NOT) and self._random.random() < 0.7:
                continue  # A look-ahead takes no text, so only some walks go into it.
            elif parts := _parts(kind, value):
                [part] = self._random.choices(parts, [self._weights[id(each)] for each in parts])
                self._walk(part, text, loops)


def _parts(kind, value):
    if kind is op.BRANCH:
        return value[1]
    if kind is op.GROUPREF_EXISTS:
        return [part for part in value[1:] if part]
    if kind is op.ATOMIC_GROUP:
        return [value]
    return [value[-1]] if kind in (*_REPEATS, op.SUBPATTERN, op.ASSERT, op.ASSERT_NOT) else []


def _nodes(tree):
    for kind, value in tree:
        yield kind, value
        for part in _parts(kind, value):
            yield from _nodes(part)


def _count_repeats(tree):
    return sum(kind in _REPEATS and value[1] > 1 for kind, value in _nodes(tree))


def _atom(kind, value):
    return kind, tuple(value) if kind is op.IN else value


def _codes(atom):
    kind, value = atom
    if kind is op.IN:
        return [code for item in value for code in _codes(item)]
    return value if kind is op.RANGE else [value] if kind in (op.LITERAL, op.NOT_LITERAL) else []


@cache
def _matcher(atom):
    return _compiler.compile(_parser.SubPattern(_parser.State(), [atom]), re.UNICODE).match
