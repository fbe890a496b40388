"""Slurm's `topology.conf` and `topology.yaml`, and what `scontrol show topology` prints: blocks and switches."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import yaml

from hallsight import yaml_text
from hallsight.errors import InputError
from hallsight.files import read_text
from hallsight.site.hostlist import expand
from hallsight.tables import quoted, tidy

MOST_NAMES = 2_000_000  # in all the host lists of one file

_PAIR = re.compile(r"""\s*(\w+)\s*=\s*("[^"]*"|(?!\w+\s*=)\S*)""")
_YAML = re.compile(r"^[\s-]*(\{\s*)?\"?(topology|cluster_default|tree|block|flat)\"?\s*:|\A\s*\[", re.MULTILINE)
_OTHER_SHAPES = ("ringname", "torusname")
_EXPECTED = "expected SwitchName=... or BlockName=..."


class Switch(NamedTuple):
    nodes: tuple[str, ...] = ()
    children: tuple[str, ...] = ()


@dataclass
class SlurmTopology:
    """The names of blocks and switches are Slurm's own, and need not be those of real equipment."""

    blocks: dict[str, tuple[str, ...]] = field(default_factory=dict)  # each one's nodes; a block is an NVLink domain
    block_sizes: tuple[int, ...] = ()
    switches: dict[str, Switch] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def block_of(self) -> dict[str, str]:
        """By node."""
        return {node: block for block, nodes in self.blocks.items() for node in nodes}


def read_topology(path: Path) -> SlurmTopology:
    """A file in either form, or Slurm's configuration folder, where topology.yaml wins as it does for Slurm."""
    if path.is_dir():
        found = next((path / name for name in ("topology.yaml", "topology.conf") if (path / name).is_file()), None)
        if found is None:
            raise InputError("the folder has no topology.yaml or topology.conf", path)
        path = found
    return parse_topology(read_text(path), path)


def parse_topology(text: str, path: Path | None = None) -> SlurmTopology:
    """The content decides the form. `path` is for messages."""
    builder = _Builder(path)
    (_read_yaml if _YAML.search(text) else _read_conf)(text, builder)
    if not builder.topology.blocks and not builder.topology.switches:
        raise InputError(f"it has no switches or blocks; {_EXPECTED}, or a `tree` or `block` topology", path)
    return builder.topology


class _Builder:
    def __init__(self, path: Path | None) -> None:
        self.path, self.topology = path, SlurmTopology()
        self._block_of: dict[str, str] = {}
        self._names = 0

    def block(self, name: str, nodes: str, line: int) -> None:
        self._check_new("block", name, self.topology.blocks, line)
        self.topology.blocks[name] = self._hosts(nodes, line)
        for node in self.topology.blocks[name]:
            if (other := self._block_of.setdefault(node, name)) != name:
                raise InputError(f"{node} is in both {other} and {name}; a node has one block", self.path, line)

    def switch(self, name: str, nodes: str, children: str, line: int) -> None:
        self._check_new("switch", name, self.topology.switches, line)
        self.topology.switches[name] = Switch(self._hosts(nodes, line), self._hosts(children, line))

    def sizes(self, sizes: list[str], line: int) -> None:
        if not all(re.fullmatch(r"[0-9]{1,9}", size.strip()) for size in sizes):
            raise InputError("block sizes are whole numbers, such as 18,36", self.path, line)
        self.topology.block_sizes = tuple(map(int, sizes))

    def warn(self, doubt: str, line: int) -> None:
        self.topology.warnings.append(str(InputError(doubt, self.path, line)))

    def _check_new(self, what: str, name: str, known: Mapping[str, object], line: int) -> None:
        if not name:
            raise InputError(f"a {what} has no name", self.path, line)
        if name in known:
            raise InputError(f"the {what} {quoted(name)} is there twice; remove or rename one", self.path, line)

    def _hosts(self, text: str, line: int) -> tuple[str, ...]:
        try:
            hosts = [] if text == "(null)" else expand(text)
        except InputError as error:
            raise InputError(error.cause, self.path, line) from None
        self._names += len(hosts)
        if self._names > MOST_NAMES:
            cause = f"its host lists give more than {MOST_NAMES:,} names, which is the limit"
            raise InputError(cause, self.path, line).past("host_list")
        return tuple(dict.fromkeys(hosts))


def _read_conf(text: str, builder: _Builder) -> None:
    for line, statement in _statements(text):
        pairs, at = {}, 0
        while pair := _PAIR.match(statement, at):
            pairs[pair[1].lower()], at = pair[2].strip('"'), pair.end()
        first = next(iter(pairs), "")
        if statement.lower().startswith("include "):
            raise InputError(
                "Include is not followed; join the files, or use `scontrol show topology`", builder.path, line
            )
        if first in _OTHER_SHAPES:
            builder.warn("only switches and blocks are read; this line is left out", line)
        elif at < len(statement) or first not in ("switchname", "blockname", "blocksizes", "aggregatedblock"):
            raise InputError(f"{_EXPECTED}; this line is {quoted(statement)}", builder.path, line)
        elif first == "switchname":
            builder.switch(pairs[first], pairs.get("nodes", ""), pairs.get("switches", ""), line)
        elif first == "blockname":
            builder.block(pairs[first], pairs.get("nodes", ""), line)
        elif first == "blocksizes":
            builder.sizes(pairs[first].split(","), line)


def _statements(text: str) -> Iterator[tuple[int, str]]:
    """Without comments, and with each line that ends in a backslash joined to the next."""
    pieces: list[str] = []
    for number, line in enumerate([*text.splitlines(), ""], 1):
        pieces.append(line.partition("#")[0].rstrip())
        if pieces[-1].endswith("\\"):
            pieces[-1] = pieces[-1][:-1]
            continue
        if statement := tidy(re.sub(r",\s+", ",", "".join(pieces))):
            yield number - len(pieces) + 1, statement
        pieces = []


def _read_yaml(text: str, builder: _Builder) -> None:
    """Of several topologies of one shape, the cluster's default, or else the first."""
    try:
        root = yaml.compose(text, yaml_text.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "it cannot be parsed")
        raise InputError(f"this is not valid YAML: {problem}", builder.path, mark and mark.line + 1) from None
    topologies = [
        _Entry(each, builder.path) for each in (root.value if isinstance(root, yaml.SequenceNode) else [root])
    ]
    topologies.sort(key=lambda each: each.text("cluster_default").lower() not in ("true", "yes"))
    for shape in ("block", "tree"):
        alike = [each for each in topologies if shape in each.fields]
        for other in alike[1:]:
            builder.warn(f"only one {shape} topology is read; {quoted(other.text('topology'))} is left out", other.line)
        if not alike:
            continue
        body = _Entry(alike[0].fields[shape], builder.path)
        if sizes := body.text("block_sizes"):
            builder.sizes(sizes.split(","), body.line)
        for block in body.entries("blocks"):
            builder.block(block.text("block"), block.text("nodes"), block.line)
        for switch in body.entries("switches"):
            builder.switch(switch.text("switch"), switch.text("nodes"), switch.text("children"), switch.line)


class _Entry:
    """A YAML mapping whose scalars stay text, so that block `007` is not 7."""

    def __init__(self, node: yaml.Node | None, path: Path | None) -> None:
        self.path, self.line = path, node.start_mark.line + 1 if node else 1
        if not isinstance(node, yaml.MappingNode):
            raise InputError("expected keys and values here, as in Slurm's topology.yaml", path, self.line)
        self.fields = {key.value: value for key, value in node.value if isinstance(key, yaml.ScalarNode)}

    def text(self, key: str) -> str:
        items = self._items(key)
        if not all(isinstance(each, yaml.ScalarNode) for each in items):
            raise InputError(f"{key} should be a name or a host list", self.path, self.line)
        return ",".join(tidy(each.value) for each in items)

    def entries(self, key: str) -> list["_Entry"]:
        return [_Entry(each, self.path) for each in self._items(key)]

    def _items(self, key: str) -> list[yaml.Node]:
        node = self.fields.get(key)
        if node is None or node.tag.endswith(":null"):
            return []
        return list(node.value) if isinstance(node, yaml.SequenceNode) else [node]
