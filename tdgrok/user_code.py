"""The user's own code: how a config names it, how it is loaded, and how a resume notices an edit to it.

A key names code as `FILE.py:NAME` or `MODULE:NAME`. An object that is given in Python gets the name
`object:NAME`, which stands for it in messages and in config.json.
"""

import ast
import contextlib
import dis
import functools
import hashlib
import importlib
import importlib.util
import inspect
import json
import logging
import numbers
import os
import re
import runpy
import sys
import traceback
import types
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence, Set
from pathlib import Path
from typing import Any

from tdgrok.config import CODE_KEYS, Config
from tdgrok.errors import UserError, first_line

_log = logging.getLogger(__name__)

_OBJECT = "object:"
_LIBRARIES = ("site-packages", "dist-packages")

COLUMNS = "problem.columns"  # The key of their digest.
AFTER_MENDING = "once that is mended, a run that has saved goes on with allow_edits=True"

Digests = dict[str, list[str]]


class Code(str):
    """The text of a key that was given objects. `objects` holds them, under their names in that text."""

    objects: Mapping[str, Any]

    def __deepcopy__(self, memo: Any) -> "Code":
        return self


def as_code(key: str, value: Any) -> str:
    """The value of one of `CODE_KEYS` as text. A function `f` becomes the Code "object:f".

    `tree.decomposer` also takes a list, and `verify.custom` a mapping from kinds to functions.
    """
    if isinstance(value, str):
        return value
    labelled = [("", value)]
    if key == "verify.custom":
        if not isinstance(value, Mapping):
            raise UserError(f"verify.custom is a {type(value).__name__}; give a dict from kinds to functions")
        labelled = [(f"{kind}=", function) for kind, function in value.items()]
    elif key == "tree.decomposer" and isinstance(value, list | tuple):
        labelled = [("", item) for item in value]
    objects, texts = dict[str, Any](), []
    for label, item in labelled:
        if not (
            isinstance(item, str) or callable(item) or (key == "optimiser.name" and hasattr(item, "update"))
        ):
            raise UserError(
                f"{key}={item!r:.80} must be a name, FILE.py:NAME, or the function or class itself"
            )
        if not isinstance(item, str):
            named = item.func if isinstance(item, functools.partial) else item
            name = re.sub(r"\W", "", getattr(named, "__name__", type(named).__name__))
            objects[target := unused_name(_OBJECT + name, objects)] = item
        texts.append(label + (item if isinstance(item, str) else target))
    return _code(",".join(texts), objects)


def unused_name(name: str, taken: Container[str]) -> str:
    """The name, or else the first of NAME_2, NAME_3, ... that is not taken."""
    return next(x for x in (name if n == 1 else f"{name}_{n}" for n in range(1, 2**31)) if x not in taken)


def entries(value: str) -> list[str]:
    """The parts of a key's text between its commas, each fit for `load`."""
    return [part_of(value, text.strip()) for text in value.split(",")]


def part_of(value: str, text: str) -> str:
    """A part of a key's text, which still knows the key's objects."""
    return _code(text, value.objects) if isinstance(value, Code) else text


def _code(text: str, objects: Mapping[str, Any]) -> Code:
    code = Code(text)
    code.objects = objects
    return code


def load(key: str, target: str, what: str = "function", *, callable_only: bool = True) -> Any:
    """The object that `target` names. A file is run afresh each time."""
    if target.startswith(_OBJECT):
        if not isinstance(target, Code):
            raise UserError(
                f"{key} was given {target} in Python, and a workdir stores no code; give it again"
            )
        return target.objects[target]
    place, _, name = target.rpartition(":")
    if not (place and name):
        raise UserError(f"{key} holds {target!r}; name your {what} as FILE.py:NAME")
    path = file_of(key, place)
    try:
        if path and os.path.dirname(path) not in sys.path:  # As for a script.
            sys.path.insert(0, os.path.dirname(path))
        names = runpy.run_path(path) if path else vars(importlib.import_module(place))
    except (Exception, SystemExit) as error:
        raise UserError(
            f"{key}: {place} does not load ({type(error).__name__}: {first_line(error)}); mend it"
        ) from None
    if name not in names or (callable_only and not callable(names[name])):
        raise UserError(f"{key}: {place} has no {what} {name}; name one that it has")
    return names[name]


def file_of(key: str, place: str) -> str:
    """The absolute path of `place` if it is a `.py` file, which must exist. Empty if it is a module."""
    path = os.path.abspath(os.path.expanduser(place)) if place.endswith(".py") else ""
    if path and not os.path.isfile(path):
        raise UserError(f"{key}: there is no file {path}; give the path of yours")
    return path


def cause(error: BaseException) -> str:
    """An error of the user's code in one line: "KeyError: 'unit', at mine.py:12"."""
    places = [x for x in traceback.extract_tb(error.__traceback__) if not _in_a_library(x.filename)]
    where = f", at {os.path.basename(places[-1].filename)}:{places[-1].lineno}" if places else ""
    return f"{type(error).__name__}: {first_line(error)}{where}"


def _in_a_library(file: str) -> bool:
    """Whether a file is Python's, this package's, or an installed one's."""
    folders = (os.path.dirname(os.__file__) + os.sep, os.path.dirname(__file__) + os.sep)
    return file.startswith(folders) or any(x in file for x in _LIBRARIES)


@contextlib.contextmanager
def refusing_exit() -> Iterator[None]:
    """Turns a `sys.exit(0)` in the user's code into UserError, lest unfinished work look finished."""
    try:
        yield
    except SystemExit as error:
        if error.code not in (0, None):
            raise
        places = traceback.extract_tb(error.__traceback__)  # A library, such as wandb, may wrap `sys.exit`.
        place = next((x for x in reversed(places) if not _in_a_library(x.filename)), places[-1])
        raise UserError(
            f"{place.filename}:{place.lineno} exits before the work is done; {AFTER_MENDING}"
        ) from None


def digests(config: Config, keys: Iterable[str] = (*CODE_KEYS, "teacher.prompts")) -> Digests:
    """Under each key that names the user's code, a hash of each object, file and imported module."""
    found = Digests()
    for key in keys:
        hashes = [hashlib.sha256(text) for text in _descriptions(config, key)]
        for file in _files(config, key):
            with file.open("rb") as stream:
                hashes.append(hashlib.file_digest(stream, "sha256"))
        if hashes or (key == "teacher.prompts" and config.teacher.prompts):  # That folder may be empty.
            found[key] = [x.hexdigest()[:16] for x in hashes]
    return found


def column_digests(config: Config, columns: Mapping[str, Mapping[str, Any]]) -> Digests:
    """A hash of the problems' `columns`, given by id, if that word stands in the user's code."""
    texts = (
        x
        for key in CODE_KEYS
        for x in (*_descriptions(config, key), *map(Path.read_bytes, _files(config, key)))
    )
    if not any(b"columns" in text for text in texts):
        return {}
    rows = sorted((id_, sorted(row.items(), key=lambda pair: str(pair[0]))) for id_, row in columns.items())
    return {COLUMNS: [hashlib.sha256(json.dumps(rows, default=_as_data).encode()).hexdigest()[:16]]}


def edited(stored: Mapping[str, Sequence[str]], now: Digests) -> list[str]:
    """The keys whose digests differ. A file with no stored digest passes: version 1 kept none for imports."""
    changed = []
    for key in (key for key in now if key in stored):
        # Code gains an import only by an edit, but a folder of prompts or trees may simply gain a file.
        compared = now[key] if key in ("teacher.prompts", "tree.stored") else now[key][: len(stored[key])]
        changed += [key] * (compared != list(stored[key]))
    return changed


def refusal(stored: Mapping[str, Sequence[str]], now: Digests, config: Config) -> str | None:
    """Says which edit stops a resume, or gives None. With `allow_edits`, each edit is only a warning."""
    for key in edited(stored, now):
        objects = key in CODE_KEYS and _descriptions(config, key)
        what = f"the {'objects' if objects else 'values' if key == COLUMNS else 'files'} of {key}"
        reach = "the nodes that are not split yet" if key == "tree.stored" else "what comes from here on"
        if not config.allow_edits:
            return (
                f"{what} have changed since the work began; restore them, give another workdir, "
                f"or set allow_edits=True to use the new ones for {reach}"
            )
        _log.warning("%s have changed, and the new ones count only for %s", what, reach)
    return None


def _as_data(cell: Any) -> Any:
    """A cell that JSON has no form for, as data that is the same in every process."""
    if hasattr(cell, "tolist"):
        return cell.tolist()
    return sorted(map(str, cell)) if isinstance(cell, Set) else re.sub(r" at 0x\w+", "", str(cell))


def _values(config: Config, key: str) -> list[str]:
    """The texts that a key holds: one, or for `reward.extra` one for each function."""
    value: Any = functools.reduce(getattr, key.split("."), config)
    return [target for target, _ in value] if key == "reward.extra" else [value]


def _descriptions(config: Config, key: str) -> list[bytes]:
    """A text for each object that a key was given, which changes when the object is edited."""
    objects = [x for value in _values(config, key) if isinstance(value, Code) for x in value.objects.values()]
    return ["\n".join(_described(thing, {})).encode(errors="replace") for thing in objects]


def _files(config: Config, key: str) -> list[Path]:
    """The files that a key names, and then the user's modules that they import."""
    files = [x for value in _values(config, key) for entry in entries(value) for x in _named(key, entry)]
    for file, root in files:  # The list grows as it is read.
        files += [(x, root) for x in _imported(file, root) if (x, root) not in files]
    return [file for file, _ in files]


def _described(thing: Any, seen: dict[int, Any]) -> Iterator[str]:
    """Texts that change when an object is edited: its bytecode, and the constants and functions it uses.

    Bytecode needs no source, and does not change with comments, layout or the cell that code stands in.
    What may change as a run goes on is left out: lists, dicts, and any variable that the code assigns to.
    """
    if isinstance(thing, str | bytes | numbers.Number | None):
        yield repr(thing)
    elif isinstance(thing, frozenset):
        yield from sorted(text for part in thing for text in _described(part, {}))
    elif id(thing) not in seen:
        seen[id(thing)] = thing  # Held, so that no other object gets its id.
        for part in _parts(thing):
            yield from _described(part, seen)


def _parts(thing: Any) -> Sequence[Any]:
    """What an object is made of, for `_described`. A library's class has only its name."""
    if isinstance(thing, tuple):
        return thing
    if isinstance(thing, functools.partial):
        return [thing.func, *thing.args, *sorted(thing.keywords.items())]
    if isinstance(thing, classmethod | staticmethod | property | functools.cached_property):
        return [getattr(thing, name, None) for name in ("__func__", "fget", "func")]
    if inspect.iscode(thing):
        return [thing.co_code, thing.co_names, thing.co_consts]
    if inspect.isfunction(thing):
        return _function_parts(thing)
    if inspect.ismethod(thing):
        return [thing.__func__, thing.__self__]
    if inspect.isclass(thing):
        return (
            [*thing.__bases__, *_attributes(thing, thing)] if _is_the_users(thing) else [thing.__qualname__]
        )
    if _is_the_users(type(thing)):
        return [type(thing), *_attributes(thing, type(thing))]
    return [getattr(thing, name, None) for name in ("__wrapped__", "__qualname__")] if callable(thing) else []


def _function_parts(function: Any) -> list[Any]:
    """Its defaults and its closure and, if it is the user's own, its code and the globals that it reads."""
    code, variables = function.__code__, {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # A cell may be empty.
            variables[name] = cell.cell_contents
    defaults = (function.__defaults__, *sorted((function.__kwdefaults__ or {}).items()))
    if _in_a_library(code.co_filename):
        # All are settings. Optax keeps some in lists, and turns others to floats on first use.
        plain: dict[type, Any] = {list: tuple, int: float}
        return [code.co_name, defaults, *(plain.get(type(x), lambda y: y)(x) for x in variables.values())]
    read = _operands(code, "LOAD_GLOBAL") & function.__globals__.keys()
    variables |= {name: function.__globals__[name] for name in sorted(read)}
    assigned = _operands(code, "STORE_GLOBAL", "STORE_DEREF")
    return [code, defaults, *(x for name, x in variables.items() if name not in assigned)]


def _attributes(thing: Any, kind: type) -> list[tuple[str, Any]]:
    """The attributes of a class or an instance, less those that a method other than `__init__` assigns to."""
    methods = [x for base in kind.__mro__ for name, x in vars(base).items() if name != "__init__"]
    codes = [x.__code__ for x in (getattr(x, "__func__", x) for x in methods) if inspect.isfunction(x)]
    assigned = {name for code in codes for name in _operands(code, "STORE_ATTR")}
    found = getattr(thing, "__dict__", {}).items()
    return [(x, value) for x, value in found if x not in assigned and (callable(value) or x[:2] != "__")]


def _operands(code: types.CodeType, *operations: str) -> set[str]:
    """The names that these operations take in some code, and in the functions inside it."""
    names = {x.argval for x in dis.get_instructions(code) if x.opname in operations}
    return names.union(*(_operands(x, *operations) for x in code.co_consts if inspect.iscode(x)))


def _is_the_users(kind: type) -> bool:
    """Whether a class comes from a notebook or a file of the user's, and not from a library."""
    if (module := str(kind.__module__)).partition(".")[0] in sys.stdlib_module_names:
        return False
    return not _in_a_library(getattr(sys.modules.get(module), "__file__", None) or "") or module == "__main__"


def _named(key: str, entry: str) -> list[tuple[Path, Path]]:
    """The files of one entry, such as `KIND=FILE.py:FUNCTION`, each with the folder that it imports from."""
    place = re.sub(r"^[\w-]+\s*=\s*(?=.*:)|:\w+$", "", entry)
    path = Path(os.path.expanduser(place))
    if place and key == "teacher.prompts":
        return [(file, path) for file in sorted(path.glob("*.txt"))]
    if os.path.isfile(path) and (place != entry or key not in CODE_KEYS):
        return [(path, path.parent)]
    if place == entry or key not in CODE_KEYS or f"{place}:" == _OBJECT:
        return []
    try:
        spec = importlib.util.find_spec(place)
    except (ImportError, ValueError):  # Loading it will say what is wrong.
        return []
    if not (spec and spec.origin and os.path.isfile(spec.origin)):
        return []
    file = Path(spec.origin)
    root = file.parents[place.count(".") + (file.stem == "__init__")]
    # An installed package's neighbours are libraries, and not the user's.
    return [(file, file if root.name in _LIBRARIES else root)]


def _imported(file: Path, root: Path) -> list[Path]:
    """The modules under `root` that a file's import statements name, less this package's own."""
    try:
        nodes = list(ast.walk(ast.parse(file.read_bytes()))) if file.suffix == ".py" else []
    except (SyntaxError, ValueError):  # Loading it will say where.
        return []
    stems = []
    for node in nodes:
        if isinstance(node, ast.Import):
            stems += [root.joinpath(*alias.name.split(".")) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            top = file.parents[node.level - 1] if node.level else root
            package = top.joinpath(*(node.module or "").split("."))
            stems += [package, *(package / alias.name for alias in node.names)]
    paths = (path for stem in stems for path in (Path(f"{stem}.py"), stem / "__init__.py"))
    own = Path(__file__).resolve().parent
    return list(dict.fromkeys(x for x in paths if os.path.isfile(x) and own not in x.resolve().parents))
