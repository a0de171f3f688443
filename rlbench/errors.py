"""The error and the warning that users see as one line, with no traceback."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """Bad input. The message names the cause and the fix."""


class StudyWarning(UserWarning):
    """Something that a study's user should know: a failed trial, or MLflow out of reach."""


def suggest(wrong: str, options: Iterable[str]) -> str:
    """The nearest option as a question, or else all of them."""
    known = sorted(set(options))
    nearest = difflib.get_close_matches(wrong, known, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from {', '.join(known)}."
