"""No input gives a traceback: a parser reads it, or refuses it in words."""

import random

import pytest

from hallsight.pipeline.registry import installed
from tests.support.parsers import PARSERS, damaged

ROUNDS = 60
# What scripts/fuzz and longer runs of the same damage have found.
FOUND = [
    ("bacnet", b'{"objects": ' + b"[" * 3000),
    ("configuration", b"%YAML " + b"9" * 5000 + b".1\n---\n"),
    ("configuration", b'receivers: "${file:\\0}"'),
    ("duration", b"9" * 1_000_000),  # took quadratic time
    ("gnmi", b'{"update": {"\\ud800": []}}'),
    ("nvml", b'{"gpus": [{"index": 0, "uuid": "GPU-1"}], "xids": [{"index": 0, "code": ' + b"9" * 400 + b"}]}"),
    ("slurm-topology", b'- topology: "\\UFFFFFFFF"\n  block: {}\n'),
    ("snmp-profile", b'tables: [{entry: 1.3.6.1, id: a, readings: [{oid: .5, metric: "\\ud800"}]}]'),
    ("time", b"2026-01-05T09:" + b"9" * 5000),
    ("ufm", b"# Port counters: Lid " + b"9" * 5000 + b" port 1\nSymbolErrorCounter:..2\n"),
]


def test_every_receiver_has_its_parser_tried():
    assert installed("receivers").keys() - PARSERS.keys() == {"kafka", "nats", "replay"}  # OTLP and recordings


@pytest.mark.parametrize("name", PARSERS)
def test_damaged_input_is_read_or_refused(name, tmp_path):
    parser, chance = PARSERS[name], random.Random(name)
    for seed in parser.seeds:
        parser.read(seed, tmp_path)  # a seed that is refused would leave the parser untried
    for _ in range(ROUNDS):
        parser.attempt(damaged(chance.choice(parser.seeds), chance), tmp_path)


@pytest.mark.parametrize(("name", "data"), FOUND, ids=lambda each: each if isinstance(each, str) else "")
def test_what_once_broke_a_parser_is_read_or_refused(name, data, tmp_path):
    PARSERS[name].attempt(data, tmp_path)
