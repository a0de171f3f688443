"""Hands `--cfg`, `--help`, `--info` and shell completion to Hydra."""

import contextlib
import json
from argparse import ArgumentParser
from collections.abc import Sequence
from unittest import mock

from hydra._internal.hydra import Hydra
from hydra._internal.utils import get_args_parser

from rlbench.config.catalogue import Catalogue
from rlbench.config.composer import Composer, as_user_error, with_tuned_env
from rlbench.config.sweep import read_axes
from rlbench.config.trees import flatten
from rlbench.errors import UserError

# One of Hydra's help texts is no string, which argparse has refused since Python 3.14.
lenient_help = mock.patch.object(ArgumentParser, "_check_help", lambda *_: None, create=True)


@lenient_help
def inspect(arguments: list[str], catalogue: Catalogue) -> None:
    parser, composer = get_args_parser(), Composer(catalogue)
    options = parser.parse_intermixed_args(arguments)
    app = Hydra("rlbench", composer.loader)
    with as_user_error():
        if options.shell_completion:
            app.shell_completion("config", options.overrides)
            return
        options.overrides = lines = _as_trained(composer, options.overrides)
        if options.help:
            app.app_help("config", parser, options)
        elif options.hydra_help:
            app.hydra_help("config", parser, options)
        elif options.cfg:
            app.show_cfg("config", lines, options.cfg, options.package, options.resolve)
        else:
            app.show_info(options.info, "config", lines)


def _as_trained(composer: Composer, lines: Sequence[str]) -> list[str]:
    """What is shown is what would train: of a sweep, its first configuration."""
    settings = [axis.settings[0] for axis in read_axes(composer, lines)]
    implied = {}
    with contextlib.suppress(UserError), as_user_error():  # an unfinished config can be shown too
        implied = composer.compose(settings).implied
    own = [setting.text for setting in with_tuned_env(composer.spelled_out(settings))]
    return own + [f"++{key}={json.dumps(value)}" for key, value in flatten(implied)]
