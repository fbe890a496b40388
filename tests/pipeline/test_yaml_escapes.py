"""What YAML's escapes and the environment can put in a value that is not text."""

import json

import pytest

from hallsight.errors import InputError
from hallsight.pipeline.document import read_document


def read(tmp_path, text):
    (path := tmp_path / "h.yaml").write_text(text)
    return read_document(path).data


@pytest.mark.parametrize("escape", [r"\ud800", r"\ude00\ud83d", r"\U00110000", r"\UFFFFFFFF", r"\0"])
@pytest.mark.parametrize("line", ['password: "hunter2{}"', '"hunter2{}": a'])
def test_an_escape_that_is_no_character_is_refused_at_its_line(escape, line, tmp_path):
    with pytest.raises(InputError, match="no character") as caught:
        read(tmp_path, "a: b\n" + line.format(escape))
    assert (caught.value.line, "hunter2" in str(caught.value)) == (2, False)


def test_json_keeps_every_character(tmp_path):
    names = {"\ufeffa": "Kühlung \U00020bb7", "b": ""}
    assert read(tmp_path, json.dumps(names)) == names


def test_a_variable_that_is_not_utf8_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("HALL", "K\udcfchlung")
    with pytest.raises(InputError, match="HALL is not UTF-8"):
        read(tmp_path, "a: ${env:HALL}")
