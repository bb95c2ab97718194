"""Finding the regular expressions in Python modules, and the ways in which each is used."""

import ast
import inspect
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

METHODS = {"match": "match", "fullmatch": "fullmatch", "search": "search"}
METHODS |= dict.fromkeys(("findall", "finditer", "split", "sub", "subn"), "findall")
"""Each way to use an expression, and the one that does the same work."""
_ANY_USE = {"findall", "fullmatch"}
_FUNCTIONS = [getattr(re, name) for name in ("compile", *METHODS)]


@dataclass(frozen=True)
class Expression:
    module: str
    name: str
    """Its constant, or else the function that it stands in."""
    pattern: re.Pattern | None
    """None if it is built from values that are known only at run time."""
    methods: tuple[str, ...]

    def __str__(self):
        return f"{self.module.removeprefix('crawl_ops.')}.{self.name}"


def expressions_in(modules, examples):
    """Return the expressions that the modules hold or pass to `re`. `examples` gives values for local names, by module.

    One whose use cannot be told, such as one in a list or one passed to a function, counts as used in every way.
    """
    places, uses, unknown = {}, defaultdict(set), []
    for module in modules:
        names = {"re": re, **vars(module), **examples.get(module.__name__, {})}
        tree = ast.parse(inspect.getsource(module))
        for node, parent, name in _walk(tree):
            if isinstance(node, ast.Call) and (function := _function_of_re(node.func, names)):
                pattern = _compiled(node, function, names)
                if pattern is None:
                    unknown.append(Expression(module.__name__, name, None, ()))
                    continue
                places.setdefault(pattern, []).append((module.__name__, name))
                if function is not re.compile:
                    uses[pattern].add(METHODS[function.__name__])
                elif not (isinstance(parent, ast.Assign | ast.AnnAssign) and names.get(name) == pattern):
                    uses[pattern] |= _use(parent)
            elif isinstance(pattern := _look_up(node, names), re.Pattern) and isinstance(node.ctx, ast.Load):
                uses[pattern] |= _use(parent)
    for module in modules:
        for name, value in vars(module).items():
            for pattern in () if name.startswith("__") else _held_in(value, module):
                places.setdefault(pattern, [(module.__name__, name)])
    return unknown + [
        Expression(*place, pattern, tuple(sorted(uses.get(pattern, _ANY_USE))))
        for pattern, found in places.items()
        for place in dict.fromkeys(found)
    ]


def _walk(parent, name=None):
    """Yield each node with its parent, and the name of the outermost constant or function that it is part of."""
    for node in ast.iter_child_nodes(parent):
        own = node.name if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) else None
        if isinstance(node, ast.Assign | ast.AnnAssign):
            own = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
        yield node, parent, name or own
        yield from _walk(node, name or own)


def _look_up(node, names):
    if isinstance(node, ast.Attribute):
        return inspect.getattr_static(_look_up(node.value, names), node.attr, None)
    return names.get(node.id) if isinstance(node, ast.Name) else None


def _function_of_re(node, names):
    found = _look_up(node, names)
    return next((function for function in _FUNCTIONS if function is found), None)


def _compiled(call, function, names):
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    given = inspect.signature(function).bind_partial(*call.args, **keywords).arguments
    try:
        return re.compile(*(eval(ast.unparse(given[each]), names) for each in ("pattern", "flags") if each in given))
    except NameError:
        return None


def _use(parent):
    """Return the methods that may be called on an expression. None are where only its source is read."""
    if not isinstance(parent, ast.Attribute):
        return _ANY_USE
    return {METHODS[parent.attr]} if parent.attr in METHODS else set()


def _held_in(value, module):
    if isinstance(value, re.Pattern):
        yield value
    elif inspect.isbuiltin(value):
        yield from _held_in(value.__self__, module)
    elif inspect.isclass(value) and value.__module__ == module.__name__:
        yield from (each for each in vars(value).values() if isinstance(each, re.Pattern))
    elif isinstance(value, Mapping | list | tuple | set | frozenset):
        for each in value.items() if isinstance(value, Mapping) else value:
            yield from _held_in(each, module)
