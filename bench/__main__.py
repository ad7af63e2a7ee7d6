"""`python -m bench`: KMA-Bench."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from pipeline.cli.arguments import CommandParser, configure_logging, parse_positive_int, run_command


def _build_parser() -> CommandParser:
    parser = CommandParser(prog="python -m bench", description="KMA-Bench: scores trust layers for knowledge bases.")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, description: str, reads_cases: bool = False) -> ArgumentParser:
        subparser = subparsers.add_parser(name, help=description, description=description)
        subparser.add_argument("--json", action="store_true", help="print JSON")
        if reads_cases:
            cases_help = "case files or directories (default: the bundled cases)"
            subparser.add_argument(
                "--cases", type=Path, nargs="+", action="extend", default=[], metavar="PATH", help=cases_help
            )
        return subparser

    run_parser = add_command("run", "score a system", reads_cases=True)
    run_parser.add_argument("--model", default="default", help="a `peripheral` model, bm25, embedding or MODULE:CLASS")
    run_parser.add_argument(
        "--tasks",
        default="",
        metavar="A,B",
        help="a subset of eval, route, gate, staleness, pipeline, living, placement and grounding",
    )
    run_parser.add_argument(
        "--limit", type=parse_positive_int, metavar="N", help="maximum cases per task, stratified by category"
    )
    run_parser.add_argument(
        "--runs",
        type=parse_positive_int,
        default=1,
        metavar="N",
        help="repetitions, for a mean and a standard deviation",
    )
    run_parser.add_argument(
        "--shots",
        type=parse_positive_int,
        default=0,
        metavar="N",
        help="few-shot examples in a language model's prompt",
    )
    run_parser.add_argument(
        "--brief", action="store_true", help="read only the verdict's probabilities, where possible"
    )
    run_parser.add_argument("--cascade", action="store_true", help="run the model in a cascade after the default judge")
    run_parser.add_argument(
        "--price",
        type=float,
        nargs=2,
        default=(0, 0),
        metavar=("IN", "OUT"),
        help="price per million input and output tokens",
    )
    run_parser.add_argument("--out", type=Path, metavar="DIR", help="default: a directory under runs/bench")

    add_command("report", "print the report of a saved run").add_argument("directory", type=Path)
    add_command("compare", "compare two saved runs, case by case").add_argument("directories", type=Path, nargs=2)
    add_command("tables", "rewrite the tables in docs/ from the saved runs in results/")

    build_parser = add_command("build", "build cases from git history")
    build_parser.add_argument("names", nargs="*", metavar="NAME", help="default: the sources marked `use: measure`")
    build_parser.add_argument("--sources", type=Path, metavar="FILE", help="default: configs/sources.yaml")
    build_parser.add_argument(
        "--limit", type=parse_positive_int, default=100, metavar="N", help="maximum changes per category (default: 100)"
    )
    build_parser.add_argument(
        "--out", type=Path, default=Path("runs/history"), metavar="DIR", help="default: runs/history"
    )

    add_command("split", "write the public split", reads_cases=True).add_argument("directory", type=Path)
    add_command("quality", "check for leakage, and report the agreement of the second labels", reads_cases=True)
    speed_parser = add_command(
        "speed", "time reading against git and qmd, and judging against a language model", reads_cases=True
    )
    speed_parser.add_argument(
        "--kb", type=Path, nargs="+", default=[], metavar="BASE", help="time reading on these bases"
    )
    speed_parser.add_argument("--baseline", metavar="MODEL", help="time judging against this model")
    add_command("timings", "time each command through each interface").add_argument("bases", type=Path, nargs="+")
    drift_parser = add_command(
        "drift", "run maintain repeatedly, with and without the gates, and count unsourced pages"
    )
    drift_parser.add_argument("base", type=Path, help="a directory, git bundle or .tar.xz")
    drift_parser.add_argument("--generations", type=parse_positive_int, default=5, metavar="N", help="default: 5")
    add_command("demo", "apply three changes to the French wiki and show what is served to an agent")
    return parser


def _dispatch_command(arguments: Namespace) -> int:
    # Deferred, so that --help does not import pandas.
    from bench import commands

    configure_logging("bench", "pipeline")
    handler = getattr(commands, f"handle_{arguments.command}_command")
    json_value, text, has_failed = handler(arguments)
    print(json.dumps(json_value) if arguments.json else text)
    return int(has_failed)


if __name__ == "__main__":
    run_command(_build_parser(), _dispatch_command)
