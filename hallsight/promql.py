"""Names in a PromQL query. They come from devices and users, so they are quoted both as a pattern and as a string."""

import json
import re
from collections.abc import Iterable


def matcher(label: str, values: Iterable[str]) -> str:
    """VictoriaMetrics refuses a query of over 16 KiB, so a caller must bound or split a list that grows with a hall."""
    choices = sorted(set(values))
    if len(choices) == 1:
        return f"{label}={json.dumps(choices[0], ensure_ascii=False)}"
    return f"{label}=~{json.dumps('|'.join(map(escaped, choices)), ensure_ascii=False)}"


def escaped(text: str) -> str:
    """For RE2, which refuses some of the escapes that Python's `re.escape` makes."""
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)
