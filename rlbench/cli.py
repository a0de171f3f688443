"""The `rlbench` command."""

import argparse
import gc
import os
import re
import shlex
import signal
import sys
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NoReturn

from rlbench import api, streams, tracking
from rlbench.arguments import parsers
from rlbench.errors import StudyWarning, UserError, suggest
from rlbench.study.outcome import Interrupted, Search, Study

_HYDRA_FLAGS = {
    "--cfg",
    "-c",
    "--help",
    "-h",
    "--hydra-help",
    "--info",
    "-i",
    "--shell-completion",
    "-sc",
    "--version",
}


def _on_hangup(number: int, frame: object) -> None:
    """The command outlives its terminal. While trials train, they have a handler of their own."""
    if not streams.terminal_has_closed():
        os._exit(128 + number)


def main() -> NoReturn:
    gc.set_threshold(100_000)  # imports, compiling and large sweeps make many objects that last
    streams.make_lasting()
    if streams.HANGUP and signal.getsignal(streams.HANGUP) != signal.SIG_IGN:
        signal.signal(streams.HANGUP, _on_hangup)
    warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
    warnings.simplefilter("always", StudyWarning)
    try:
        code = run(sys.argv[1:])
    except Interrupted as stop:
        print(stop, file=sys.stderr)
        code = 128 + stop.signal
    except KeyboardInterrupt:
        code = 130
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        code = 2 if isinstance(error, UserError) else 1
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)  # everything is on disk, and unloading Numba and torch takes up to a second


def run(arguments: list[str]) -> int:
    if arguments[:1] == ["train"]:
        return _train(arguments[1:])
    parser, commands = parsers()
    if arguments[:1] in (["-sc"], ["--shell-completion"]):
        return _complete(arguments, commands)
    if not arguments or arguments[0].startswith("-"):
        parser.parse_args(arguments or ["--help"])
    if arguments[0] not in commands:
        raise UserError(f"There is no command {arguments[0]!r}. {suggest(arguments[0], commands)}")
    options = commands[arguments[0]].parse_intermixed_args(arguments[1:])
    return _ACTIONS[arguments[0]](options) or 0


def _train(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("rlbench train", add_help=False, allow_abbrev=False)
    parser.add_argument("--multirun", "-m", action="store_true")
    parser.add_argument("--run", "-r", action="store_true")
    parser.add_argument("--config-dir", "-cd", type=Path)
    options, rest = parser.parse_known_args(arguments)
    flags = [word for word in rest if word.startswith("-")]
    if not flags:
        return _conclude(api.train(rest + ["-m"] * options.multirun, options.config_dir))
    if not _HYDRA_FLAGS & {flag.partition("=")[0] for flag in flags}:
        raise UserError(
            f"{flags[0]} isn't a flag of `rlbench train`. Settings are "
            "written key=value, as in seeds=30."
        )
    from rlbench.config.catalogue import Catalogue
    from rlbench.config.inspection import inspect

    inspect(rest, Catalogue(options.config_dir))
    return 0


def _complete(arguments: list[str], commands: Iterable[str]) -> int:
    """Hydra's script for the shell calls this. The command's word is ours, and settings are its."""
    if arguments[-1].startswith("query="):
        program, *words = re.split(r"\s+", os.environ.get("COMP_LINE", "").lstrip())
        if len(words) < 2 or words[0] not in ("train", "tune"):
            print(*(commands if len(words) < 2 else ()))
            return 0
        os.environ["COMP_LINE"] = " ".join([program, *words[1:]])
    return _train(arguments)


def _tune(options: argparse.Namespace) -> int:
    return _conclude(api.tune(options.overrides, options.config_dir))


def _resume(options: argparse.Namespace) -> int:
    return _conclude(
        api.resume(options.folder, options.overrides, options.force, options.config_dir)
    )


def _conclude(study: Study) -> int:
    _show(study)
    print(f"Results:   {study.folder / 'results.csv'}")
    if uri := study.mlflow_uri:
        is_default = uri == tracking.resolve_uri(None)
        command = "rlbench ui" if is_default else f"rlbench ui --uri {shlex.quote(uri)}"
        print(f"Dashboard: {command}")
    return _exit_code(study)


def _exit_code(study: Study) -> int:
    if isinstance(study, Search):  # some candidates are bound to diverge
        study = study.winner
    return 0 if (study.results["status"] == "finished").all() else 1


def _show(study: Study) -> None:
    from rlbench.report.console import print_rankings

    print_rankings(study.collection)
    print(*study.collection.notes(), f"\nReport:    {study.report}", sep="\n")


def _evaluate(options: argparse.Namespace) -> None:
    from rlbench.analysis.collection import Reevaluated
    from rlbench.report import robustness
    from rlbench.report.console import print_rankings, print_scores, print_table
    from rlbench.store.folder import Folder
    from rlbench.study.reevaluation import read

    results = api.evaluate(options.folder, options.overrides, options.trial)
    folder, ((changes, *_), swept) = Folder.open(options.folder), read(options.overrides)
    if swept:
        metric = changes.get("eval.metric", folder.config(0)["eval"]["metric"]).lstrip("-")
        metric = metric if metric in results else "eval_return"
        table = robustness.summarise(results, folder, swept, metric)
        print_table(robustness.display_columns(table))
        print(f"Plot: {robustness.write(table, folder)}")
        return
    print_scores(results)
    if len(results) > 1:
        print_rankings(Reevaluated([folder], results, changes))


def _export(options: argparse.Namespace) -> None:
    print(api.export(options.folder, options.out, options.trial))


def _play(options: argparse.Namespace) -> None:
    video = api.play(options.folder, options.out, options.trial, options.seed, options.max_steps)
    cut = "" if video.is_whole else " (cut off by --max-steps)"
    sees = f"; it sees {video.sees}, not pixels" if video.sees else ""
    print(f"{video.path}: {video.steps} steps, score {video.score:g}{cut}{sees}")


def _reproduce(options: argparse.Namespace) -> int:
    from rlbench.report.console import print_claims
    from rlbench.study.reproduction import reproduce

    names, overrides = ([w for w in options.words if ("=" in w) == has] for has in (False, True))
    page, claims, studies = reproduce(names, overrides, options.quick, options.out)
    print_claims(claims.to_dict("records"))
    print(f"Report: {page}")
    return max(map(_exit_code, studies))


def _report(options: argparse.Namespace) -> None:
    lines = [word for word in options.folders if "=" in word and not Path(word).exists()]
    folders = [word for word in options.folders if word not in lines]
    if not folders:
        raise UserError("Name a study's folder, as in `rlbench report DIR eval.metric=NAME`.")
    _show(api.compare(folders, options.out, lines))


def _choices(options: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in ("where", "top", "overrides")} | {
        "labels": dict(options.label)
    }


def _plot(options: argparse.Namespace) -> None:
    size = re.fullmatch(r"(\d+\.?\d*)[x×,](\d+\.?\d*)", options.size or "")
    if options.size and not size:
        raise UserError(
            f"--size {options.size}: give the width and height in inches, as in 3.4x2.5."
        )
    names = "kind", "metric", "smooth", "title", "xlabel", "ylabel"
    api.plot(
        options.folder,
        out := options.out or Path(options.folder, "figure.pdf"),
        by=[key for keys in options.by for key in keys.split(",")],
        size=(float(size[1]), float(size[2])) if size else None,
        **_choices(options),
        **{name: getattr(options, name) for name in names},
    )
    print(out)


def _table(options: argparse.Namespace) -> None:
    from rlbench.report.typesetting import markdown

    found = api.table(options.folder, options.out, **_choices(options))
    print(
        options.out or markdown(found, "† Clearly worse than the first." * ("†" in found.to_csv()))
    )


def _log(options: argparse.Namespace) -> None:
    print(f"Logged to {api.log(options.folder, options.overrides)}")


def _ui(options: argparse.Namespace) -> None:
    from rlbench.store.folder import Folder
    from rlbench.tracking.dashboard import serve

    folder = options.folder and Folder.open(options.folder)
    if folder and not options.uri:
        serve(tracking.find_store(folder.manifest["mlflow"], folder.path), options.port, folder)
    else:
        serve(tracking.resolve_uri(options.uri), options.port, folder)


def _list(options: argparse.Namespace) -> None:
    from rlbench.config.catalogue import GROUPS, Catalogue

    for group in (*GROUPS, "space"):
        print(f"{group}=")
        for name, summary in Catalogue(options.config_dir).summaries(group).items():
            print(f"  {name:<24}{summary}")


_ACTIONS: dict[str, Callable[[argparse.Namespace], int | None]] = {
    "tune": _tune,
    "resume": _resume,
    "eval": _evaluate,
    "play": _play,
    "export": _export,
    "reproduce": _reproduce,
    "report": _report,
    "plot": _plot,
    "table": _table,
    "log": _log,
    "ui": _ui,
    "list": _list,
}
