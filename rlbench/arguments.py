"""What each command accepts, and its help."""

import argparse
from collections.abc import Callable
from pathlib import Path


def parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """The whole program's, and each command's."""
    parser = argparse.ArgumentParser(
        "rlbench", description="Parameter studies of Q-learning and its deep variants."
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    def command(name: str, summary: str, overrides: str = "") -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        if overrides:
            added.add_argument("folder", metavar="DIR", help="a study's folder")
            added.add_argument("overrides", nargs="*", metavar="key=value", help=overrides)
        return added

    command("train", "run a study; see `rlbench train --help`")
    search = command("tune", "search for good settings, and evaluate the winner on fresh seeds")
    search.add_argument(
        "overrides",
        nargs="*",
        metavar="key=value",
        help="as for train; also tune.seconds=180, tune.candidates=100, space=NAME or FILE, "
        "and ranges such as 'algo.alpha=tag(log,interval(1e-4,1e-2))'",
    )
    search.add_argument("--config-dir", "-cd", type=Path, metavar="DIR", help="your own configs")
    resume = command(
        "resume",
        "finish a stopped study or search, or grow it",
        "such as seeds=50, algo.alpha=0.1,0.2,0.3, budget.steps=2e6 or workers=4",
    )
    resume.add_argument("--force", action="store_true", help="go on though your code has changed")
    resume.add_argument("--config-dir", "-cd", type=Path, metavar="DIR", help="if it has moved")
    reevaluate = command(
        "eval",
        "evaluate trained policies",
        "such as eval.episodes=1000, or env.slip=0,0.1,0.2 for a robustness curve",
    )
    reevaluate.add_argument("--trial", type=int, help="only this trial")
    play = command("play", "record a policy as a GIF or MP4")
    play.add_argument("folder", metavar="DIR")
    play.add_argument(
        "--out", metavar="FILE", help="ending in .gif or .mp4; default: under DIR/videos"
    )
    play.add_argument("--trial", type=int, help="default: the best configuration's median trial")
    play.add_argument("--seed", type=int, default=0, help="of the episode")
    play.add_argument("--max-steps", type=int, default=2000)
    export = command("export", "write a policy as ONNX, or its table as CSV")
    export.add_argument("folder", metavar="DIR")
    export.add_argument("--out", metavar="FILE", required=True, help="ending in .onnx or .csv")
    export.add_argument("--trial", type=int, help="default: the best configuration's median trial")
    papers = command("reproduce", "run the papers' studies, and judge each claim")
    papers.add_argument(
        "words",
        nargs="*",
        metavar="STUDY",
        help="default: all but the long ones, which run on request; key=value applies to each",
    )
    papers.add_argument("--quick", action="store_true", help="few seeds and short budgets")
    papers.add_argument(
        "--out", type=Path, metavar="DIR", help="finishes what an earlier run left there"
    )
    report = command("report", "rebuild a study's report, or compare several studies")
    report.add_argument(
        "folders", nargs="+", metavar="DIR", help="also eval.metric=NAME, to rank by that"
    )
    report.add_argument("--out", metavar="DIR", help="where to write it")
    _add_publishing(command)
    command(
        "log",
        "log a study to MLflow, if it couldn't be at the time",
        "mlflow.uri=... or mlflow.experiment=...",
    )
    ui = command("ui", "open the MLflow dashboard on localhost")
    ui.add_argument(
        "folder", nargs="?", metavar="DIR", help="the study to show; default: the latest"
    )
    ui.add_argument("--port", type=int, default=5000)
    ui.add_argument("--uri", help="the store; default: as for training")
    listing = command("list", "show environments, algorithms, reward schemes and experiments")
    listing.add_argument("--config-dir", type=Path, metavar="DIR", help="your own configs")
    return parser, commands.choices


def _add_publishing(command: Callable[..., argparse.ArgumentParser]) -> None:
    reranking = "eval.metric=NAME, to rank by that"
    plot = command("plot", "draw one figure of a study", reranking)
    table = command("table", "write a study's ranking as a table", reranking)
    plot.add_argument(
        "--out", metavar="FILE", help="a .pdf, .svg or .png; default: figure.pdf in DIR"
    )
    table.add_argument("--out", metavar="FILE", help="a .tex, .md or .csv; default: print it")
    for each in (plot, table):
        each.add_argument(
            "--where",
            action="append",
            default=[],
            metavar="KEY=VALUE",
            help="only these configurations; commas list several values",
        )
        each.add_argument("--top", type=int, metavar="N", help="only the best N configurations")
        each.add_argument(
            "--label",
            nargs=2,
            action="append",
            default=[],
            metavar=("OLD", "NEW"),
            help="rename a label",
        )
    plot.add_argument(
        "--kind", default="curves", help="curves, ranking, effect, heat, policy or profiles"
    )
    plot.add_argument(
        "--by",
        action="append",
        default=[],
        metavar="KEY",
        help="a curve for each value of this key; or the keys of an effect or a heat map",
    )
    plot.add_argument(
        "--metric", help="the curve, such as train/reward or train/loss; default: eval/reward"
    )
    plot.add_argument("--smooth", type=int, default=1, metavar="N", help="average over N points")
    plot.add_argument("--size", metavar="WxH", help="in inches, such as 3.4x2.5")
    for name in ("title", "xlabel", "ylabel"):
        plot.add_argument(f"--{name}", metavar="TEXT")
