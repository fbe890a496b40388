"""`${env:X}`, `${X}`, `${env:X:-default}`, `${file:path}` and `$$`, as the OpenTelemetry Collector reads them."""

import os
import re
from pathlib import Path

from hallsight import files
from hallsight.errors import InputError

_MOST_CHARACTERS = 64 * 2**20
_REFERENCE = re.compile(r"\$\$|\$\{([^}]*)(\}?)")
_BEFORE_A_VALUE = re.compile(r"^[- \xa0]*(?:[\w./-]+:[ \xa0]+)?", re.MULTILINE)
_NOT_DECODED = re.compile("[\udc80-\udcff]")  # how Python keeps such bytes
_VARIABLE = re.compile(r"(?:env:)?([A-Za-z_][A-Za-z0-9_]*)(?::-(.*))?", re.DOTALL)


def expand(text: str, folder: Path) -> str:
    """What a variable or a file holds is taken as it is: a password with a `$` in it is not expanded again."""

    def replacement(match: re.Match[str]) -> str:
        if match[0] == "$$":
            return "$"
        if match[2] and match[1].startswith("file:"):
            return _contents(folder / Path(match[1].removeprefix("file:")).expanduser()).rstrip("\r\n")
        if not match[2] or not (variable := _VARIABLE.fullmatch(match[1])):
            # The text may be a password, so it is not repeated.
            raise InputError("expected ${env:NAME}, ${env:NAME:-default} or ${file:path}; write a plain $ as $$")
        name, default = variable.groups()
        value = os.environ.get(name, default)
        if value is None:
            advice = f"set it, or give a default as ${{env:{name}:-default}}"
            raise InputError(f"the environment variable {name} is not set; {advice}")
        if _NOT_DECODED.search(value):
            raise InputError(f"the environment variable {name} is not UTF-8")
        return value

    return _REFERENCE.sub(replacement, text)


def read_text(path: Path) -> str:
    """Of a YAML file. A web page or a chat puts no-break spaces where it needs plain ones; values keep theirs."""
    return _BEFORE_A_VALUE.sub(lambda match: match[0].replace("\xa0", " "), _contents(path))


def _contents(path: Path) -> str:
    """In any encoding that a table may have."""
    try:
        path.stat()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    return files.read_text(path, _MOST_CHARACTERS)
