"""PyYAML's loaders, held to escapes that are text. Left alone, they pass half a surrogate pair on, or crash."""

import yaml
from yaml.scanner import Scanner, ScannerError

_NO_CHARACTER = "a backslash starts an escape that is no character; write a plain backslash twice"


class _Scanner(Scanner):
    def scan_flow_scalar(self, style: str) -> yaml.ScalarToken:
        start = self.get_mark()  # type: ignore[attr-defined]
        try:
            token: yaml.ScalarToken = super().scan_flow_scalar(style)
            # JSON writes a character past U+FFFF as two escapes, which this joins.
            token.value = token.value.encode("utf-16", "surrogatepass").decode("utf-16")
        except (ValueError, OverflowError):
            raise ScannerError(problem=_NO_CHARACTER, problem_mark=start) from None
        if "\0" in token.value:  # no path, argument or header can hold it
            raise ScannerError(problem=_NO_CHARACTER, problem_mark=start)
        return token

    def scan_directive(self) -> yaml.DirectiveToken:
        start = self.get_mark()  # type: ignore[attr-defined]
        try:
            token: yaml.DirectiveToken = super().scan_directive()
        except ValueError:
            raise ScannerError(problem="the version is too long", problem_mark=start) from None
        return token


class SafeLoader(_Scanner, yaml.SafeLoader):
    pass


class BaseLoader(_Scanner, yaml.BaseLoader):
    """Every scalar stays text."""
