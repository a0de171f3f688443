"""Hands `--cfg`, `--help`, `--info` and shell completion to Hydra."""

from hydra._internal.utils import get_args_parser

from rlbench.config.catalogue import Catalogue
from rlbench.config.sweep import Composer, as_user_error, run_hydra, with_tuned_env


def inspect(arguments: list[str], catalogue: Catalogue) -> None:
    options = get_args_parser().parse_intermixed_args(arguments)
    lines = options.overrides
    flags = [word for word in arguments if word not in lines]
    if not options.shell_completion:  # what is shown is what would train: of a sweep, its first
        with as_user_error():
            settings = [axis.settings[0] for axis in Composer(catalogue).axes(lines)]
        lines = [setting.text for setting in with_tuned_env(settings)]
    run_hydra([*lines, *flags], catalogue, lambda tree: None)
