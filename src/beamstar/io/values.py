"""Lists and objects as JSON, YAML, Python and R write them. Nothing in them is run."""

import ast
import json
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from beamstar.errors import BeamstarError

if TYPE_CHECKING:
    import yaml

MAX_DEPTH = 32
"""The most levels of lists and objects in a value that is read whole."""

_CONSTRUCTORS = ("c", "set", "frozenset", "list", "tuple", "dict", "Counter", "array")
_R_ASSIGNMENT = re.compile(r"(?m)^\s*?([\w.]+)\s*<-")
_R_CONSTANTS = {"NA": None, "NULL": None, "TRUE": True, "FALSE": False}


def parse_json(text: str, name: str, first_line: int = 1) -> object:
    """One JSON value. A key that is repeated in an object is an error, since one would be lost."""
    try:
        return _JSON.decode(text)
    except json.JSONDecodeError as error:
        line, cause = first_line + error.lineno - 1, f"not valid JSON ({error.msg})"
    except ValueError as error:
        line, cause = first_line, str(error)
    except RecursionError:
        line, cause = first_line, "its lists are nested too deeply"
    raise BeamstarError(f"{name}, line {line}: {cause}")


def parse_yaml(text: str, name: str) -> object:
    """A YAML document whose scalars stay text, so that `no` and `007` are as they were typed."""
    import yaml

    with _refusing(name, "YAML", yaml.YAMLError):
        nodes = [_from_yaml(node, set()) for node in yaml.compose_all(text, yaml.BaseLoader)]
    return nodes[0] if len(nodes) == 1 else nodes


def parse_code(text: str, name: str, is_r: bool = False) -> object:
    """The literal in a Python or R file. Several are an object, by the names assigned to."""
    if is_r:
        text = _R_ASSIGNMENT.sub(lambda found: found[0].replace("<-", "="), text)
    with _refusing(name, "R" if is_r else "Python", SyntaxError):
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(text.strip(" \t")).body
        values: list[tuple[object, object]] = []
        for statement in statements:
            match statement:
                case ast.Import() | ast.ImportFrom() | ast.Expr(ast.Constant(str())):
                    pass
                case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                    values.append((ast.unparse(target), _from_code(value)))
                case ast.Expr(value):
                    values.append((f"line {statement.lineno}", _from_code(value)))
                case _:
                    raise ValueError(f"line {statement.lineno} is not a list or its assignment")
        if not values:
            raise ValueError("it holds none")
        return values[0][1] if len(values) == 1 else _object(values)


def check_depth(value: object, name: str) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        parts = (
            v.values() if isinstance(v, dict) else v for v in level if isinstance(v, list | dict)
        )
        if not (level := [item for part in parts for item in part]):
            return
    raise BeamstarError(f"{name}: its lists are nested more than {MAX_DEPTH} deep")


@contextmanager
def _refusing(name: str, language: str, errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except (RecursionError, MemoryError):
        raise BeamstarError(f"{name}: its lists are nested too deeply") from None
    except (errors, ValueError, TypeError) as error:
        cause = " ".join(str(error).replace("<unknown>, ", "").split())
        raise BeamstarError(f"{name}: not a list in {language}: {cause:.300}") from error


def _object(pairs: Sequence[tuple[object, object]]) -> dict[object, object]:
    value = dict(pairs)
    if len(value) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r:.60} is there twice")
    return value


_JSON = json.JSONDecoder(object_pairs_hook=_object)


def _from_yaml(node: "yaml.Node", seen: set[int]) -> object:
    if isinstance(node.value, str):
        return node.value
    if id(node) in seen:  # A few aliases can stand for billions of entries.
        raise ValueError(f"the list on line {node.start_mark.line + 1} is repeated by an alias")
    seen.add(id(node))
    if node.value and isinstance(node.value[0], tuple):
        return _object([(_from_yaml(k, seen), _from_yaml(v, seen)) for k, v in node.value])
    return [_from_yaml(item, seen) for item in node.value]


def _from_code(node: ast.expr) -> object:
    match node:
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            return [_from_code(item) for item in items]
        case ast.Dict(keys, values):
            pairs = zip(keys, values, strict=True)
            return _object([(ast.literal_eval(k or v), _from_code(v)) for k, v in pairs])
        case ast.Call(ast.Attribute(ast.Constant(str() as words), "split"), [], []):
            return words.split()
        case ast.Call(ast.Name(maker) | ast.Attribute(_, maker), items, named) if (
            maker in _CONSTRUCTORS
        ):
            if not items and named:
                return _object([(each.arg, _from_code(each.value)) for each in named])
            if all(each.arg == "dtype" for each in named):
                parts = [_from_code(item) for item in items]
                return parts[0] if len(parts) == 1 and isinstance(parts[0], list | dict) else parts
        case ast.Name(constant) if constant in _R_CONSTANTS:
            return _R_CONSTANTS[constant]
        case ast.Constant() | ast.UnaryOp(_, ast.Constant()):
            return ast.literal_eval(node)
    raise ValueError(f"line {node.lineno} holds {ast.unparse(node):.60}, which is not a literal")
