"""YAML as plain data that remembers its lines, so that an error can say where it is.

Every scalar stays the text that was written, so `0123` and `no` survive; a setting's own type converts it.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from hallsight import yaml_text
from hallsight.errors import InputError
from hallsight.pipeline.expansion import expand, read_text
from hallsight.pipeline.settings import without_credentials

Keys = tuple[str | int, ...]  # the way from the top of a document to one value

_MOST_VALUES, _DEEPEST = 1_000_000, 32
_YAML_TAG = "tag:yaml.org,2002:"
_INCLUDE = re.compile(r"\$\{file:([^}]+\.(?:ya?ml|json))\}")
_SECRET_KEY = re.compile(r"pass|token|secret|community|headers|key$", re.IGNORECASE)
_QUOTE_IT = "put quotes around a value that has any of { } [ ] , : # * & ! % @"


@dataclass
class Document:
    data: Any
    file: Path | None = None
    folder: Path = Path()  # what relative paths start from
    places: dict[Keys, tuple[Path, int]] = field(default_factory=dict, repr=False)

    def __repr__(self) -> str:
        return f"Document({self.file})"

    def error(self, keys: Keys, cause: str) -> InputError:
        """An error at the line of `keys`, or of the nearest value above them."""
        for secret in sorted(_secrets(self.data), key=len, reverse=True):
            cause = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "[hidden]", cause)
        known = (self.places[keys[:end]] for end in range(len(keys), -1, -1) if keys[:end] in self.places)
        file, line = next(known, (self.file, None))
        return InputError(f"{dotted(keys)}: {without_credentials(cause)}" if keys else cause, file, line)


def dotted(keys: Keys) -> str:
    words = (f"[{key}]" if isinstance(key, int) else f".{plain_key(key)}" for key in keys)
    return "".join(words).removeprefix(".")


def plain_key(key: str) -> str:
    """A missing space, as in `password:hunter2`, makes the secret a part of its key."""
    return re.sub(r"(?s)([:=\s]).+", r"\1...", key)


def read_document(path: Path) -> Document:
    document = Document(None, path, path.parent)
    document.data = _file(document, path, ())
    return document


def _file(document: Document, path: Path, keys: Keys, including: tuple[Path, ...] = ()) -> Any:
    text = read_text(path)
    try:
        node = yaml.compose(text, yaml_text.SafeLoader)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, path) from None
    except yaml.reader.ReaderError as error:
        raise InputError("this line has a control character", path, text.count("\n", 0, error.position) + 1) from None
    except RecursionError:
        raise InputError(f"values are nested more than {_DEEPEST} deep", path).past("file_size") from None
    return node and _value(document, node, keys, (*including, path))


def _value(document: Document, node: yaml.Node, keys: Keys, files: tuple[Path, ...]) -> Any:
    path, line = files[-1], node.start_mark.line + 1
    document.places.setdefault(keys, (path, line))
    if len(keys) > _DEEPEST or len(document.places) > _MOST_VALUES:
        cause = f"there are over {_MOST_VALUES:,} values, or they are nested over {_DEEPEST} deep"
        raise InputError(cause, path, line).past("file_size")
    if not node.tag.startswith(_YAML_TAG):
        raise InputError(f"{dotted(keys)}: a value starts with '!'; put quotes around it", path, line)
    if isinstance(node, yaml.SequenceNode):
        return [_value(document, item, (*keys, index), files) for index, item in enumerate(node.value)]
    if isinstance(node, yaml.MappingNode):
        mapping = {}
        for name, (key, value) in _entries(node, path).items():
            document.places[*keys, name] = (path, key.start_mark.line + 1)
            mapping[name] = _value(document, value, (*keys, name), files)
        return mapping
    if node.tag == f"{_YAML_TAG}null":
        return None
    try:
        if include := _INCLUDE.fullmatch(node.value):
            included = path.parent / Path(include[1]).expanduser()
            if included.resolve() in map(Path.resolve, files):
                raise InputError(f"{included} includes itself")
            return _file(document, included, keys, files)
        return expand(node.value, path.parent)
    except InputError as error:
        if error.file:
            raise
        raise InputError(f"{dotted(keys)}: {error.cause}", path, line) from None


def _entries(node: yaml.MappingNode, path: Path, depth: int = 0) -> dict[str, tuple[yaml.Node, yaml.Node]]:
    """A mapping's keys and values, with those that `<<` merges in."""
    own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    for key, value in node.value:
        line = key.start_mark.line + 1
        bare = node.flow_style and value.value == "" and not _has_colon(key, value)
        if bare or not isinstance(key, yaml.ScalarNode):
            raise InputError(f"expected `key: value`, with a space after the colon; {_QUOTE_IT}", path, line)
        if key.tag == f"{_YAML_TAG}merge":
            for other in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                if not isinstance(other, yaml.MappingNode) or depth > _DEEPEST:
                    raise InputError("`<<` takes another mapping, or a list of them", path, line)
                merged = _entries(other, path, depth + 1) | merged
        elif key.value in own:
            first = own[key.value][0].start_mark.line + 1
            raise InputError(f"'{plain_key(key.value)}' is given twice, first on line {first}", path, line)
        else:
            own[key.value] = (key, value)
    return merged | own


def _has_colon(key: yaml.Node, value: yaml.Node) -> bool:
    return ":" in (key.end_mark.buffer or "")[key.end_mark.pointer : value.end_mark.pointer]


def _syntax_error(error: yaml.MarkedYAMLError, text: str, path: Path) -> InputError:
    """PyYAML's own message shows the line, and with it any password there."""
    unclosed = error.context_mark and any(word in (error.context or "") for word in ("flow", "quoted", "simple key"))
    mark = error.context_mark if unclosed else error.problem_mark
    line = mark.line + 1 if mark else None
    problem = re.sub(r"(alias|anchor|handle|character|but found|but got) (['\"])(?!<).*\2", r"\1", error.problem or "")
    problem = re.sub(r",? but (found|got)$", "", problem)
    written = text.split("\n")[mark.line : mark.line + 1] if mark else []
    tabbed = any(re.match(r" *\t", each) for each in written)
    advice = "indent with spaces, not tabs" if tabbed else f"check the indentation and brackets, and {_QUOTE_IT}"
    return InputError(f"this is not valid YAML ({problem}); {advice}", path, line)


def _secrets(data: Any, secret: bool = False) -> Iterator[str]:
    if isinstance(data, Mapping):
        for key, value in data.items():
            yield from _secrets(value, secret or bool(_SECRET_KEY.search(str(key))))
    elif isinstance(data, list):
        for value in data:
            yield from _secrets(value, secret)
    elif secret and isinstance(data, str) and len(data) > 3:  # hiding a shorter one would only garble the message
        yield data
