"""The error and the warning that users see as one line, with no traceback."""

import difflib
import re
from collections.abc import Iterable

# A password may hold any character, so it runs to the last @.
_IN_ADDRESS = re.compile(r"""((?:://|uri[=: ]+['"]?)[^\s:/]*):(?!//|\d{1,5}/)\S*@""")
_IN_QUERY = re.compile(r"""(?i)([?&;]\w*(?:password|passwd|pwd|token|secret))=[^\s&;'"]*""")


def without_passwords(text: str) -> str:
    """Takes the password out of every URI in the text."""
    return _IN_QUERY.sub(r"\1=", _IN_ADDRESS.sub(r"\1@", text))


class UserError(Exception):
    """Bad input. The message names the cause and the fix."""

    def __init__(self, message: str) -> None:
        super().__init__(without_passwords(message))


class StudyWarning(UserWarning):
    """Something that a study's user should know: a failed trial, or MLflow out of reach."""


def suggest(wrong: str, options: Iterable[str]) -> str:
    """The nearest option as a question, or else all of them."""
    known = sorted(set(options))
    nearest = difflib.get_close_matches(wrong, known, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from {', '.join(known)}."
