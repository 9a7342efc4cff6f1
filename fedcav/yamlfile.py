"""YAML read within limits, with the line of every key kept for error messages."""

import re
from pathlib import Path
from typing import Any

import yaml

from fedcav.errors import InputError, read_text

MAX_BYTES = 1_000_000
MAX_VALUES = 100_000
MAX_DEPTH = 20

type KeyPath = tuple[str | int, ...]


class _Loader(yaml.SafeLoader):
    """Counts values as they are composed, an alias for all that it repeats, and reads numbers as YAML 1.2 does."""

    values = depth = deepest = 0

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.extents: dict[int, tuple[int, int]] = {}  # values and levels under each finished node

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        before = self.values
        deepest_before = self.deepest
        self.depth += 1
        count = 1
        levels = 0
        if isinstance(event, yaml.AliasEvent) and event.anchor in self.anchors:
            count, levels = self.extents.get(id(self.anchors[event.anchor]), (0, MAX_DEPTH))  # unfinished: a cycle
        self.values += count
        self.deepest = self.depth + levels
        if self.values > MAX_VALUES:
            raise yaml.MarkedYAMLError(problem=f"more than {MAX_VALUES:,} values", problem_mark=event.start_mark)
        if self.deepest > MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"nested more than {MAX_DEPTH} deep", problem_mark=event.start_mark)
        node = super().compose_node(parent, index)
        self.extents.setdefault(id(node), (self.values - before, self.deepest - self.depth))
        self.deepest = max(self.deepest, deepest_before)
        self.depth -= 1
        return node

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except ValueError, LookupError, AttributeError:
            problem = f"the value is no valid {node.tag.rpartition(':')[2]}"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None


# YAML 1.1 reads 010 as eight, 1:30 as ninety, 1e-3 as text and `no` as false. Nobody who types them means that.
_REPLACED = {
    "int": r"[-+]?[0-9][0-9_]{0,30}$",
    "float": r"[-+]?((\.[0-9]+|[0-9][0-9_]*(\.[0-9]*)?)([eE][-+]?[0-9]+)?|\.(?i:inf|nan))$",
    "bool": r"(?i:true|false)$",
}
_Loader.yaml_implicit_resolvers = {
    first: [entry for entry in entries if entry[0].rpartition(":")[2] not in {*_REPLACED, "timestamp"}]
    for first, entries in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
for _tag, _pattern in _REPLACED.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(_pattern), list("-+.0123456789tTfF"))
_Loader.add_constructor("tag:yaml.org,2002:int", lambda _, node: int(node.value.replace("_", "")))


def parse_yaml(text: str, origin: str) -> tuple[Any, dict[KeyPath, int]]:
    """The value of `text`, and the line of each key and list item. `origin` names the text in errors."""
    try:
        loader = _Loader(text)
        root = loader.get_single_node()
        if root is None:
            return None, {}
        lines: dict[KeyPath, int] = {}
        _note_lines(root, (), lines)
        return loader.construct_document(root), lines
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = "a tab is used as a space; YAML needs spaces" if "'\\t'" in str(error.problem) else error.problem
        if "\xa0" in "".join(text.split("\n")[max(0, line - 2) : line]):
            cause = "a no-break space is used as a space; type it again"
        raise InputError(f"{origin}, line {line}: {cause}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{origin}: {error}") from None


def read_yaml(path: Path) -> tuple[dict[Any, Any], dict[KeyPath, int]]:
    """A file that holds one map of keys to values."""
    content, lines = parse_yaml(read_text(path, MAX_BYTES), str(path))
    if content is not None and not isinstance(content, dict):
        raise InputError(f"{path}, line 1: expected lines of the form 'key: value'")
    return content or {}, lines


def _note_lines(node: yaml.Node, path: KeyPath, lines: dict[KeyPath, int]) -> None:
    children: list[tuple[str | int, yaml.Node, yaml.Node]] = []
    if isinstance(node, yaml.MappingNode):
        children = [(str(key.value), key, value) for key, value in node.value]
    elif isinstance(node, yaml.SequenceNode):
        children = [(index, item, item) for index, item in enumerate(node.value)]
    for key, start, value in children:
        if (*path, key) in lines:
            problem = f"'{key}' is given twice (first on line {lines[*path, key]})"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=start.start_mark)
        lines[*path, key] = start.start_mark.line + 1
        _note_lines(value, (*path, key), lines)
