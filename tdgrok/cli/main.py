"""The `tdgrok` command. Results go to stdout, progress to stderr, and a user's mistake exits with 2."""

import argparse
import logging
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import tdgrok
from tdgrok.errors import UserError
from tdgrok.report.summary import summarise, table


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}; see {self.prog} --help")


class _Stderr(logging.Handler):
    """Looks stderr up for each line, since the progress display takes it over while it runs."""

    def emit(self, record: logging.LogRecord) -> None:
        print(f"tdgrok: warning: {record.getMessage()}", file=sys.stderr)


def _parser() -> _Parser:
    parser = _Parser(
        prog="tdgrok", description="Reinforcement learning on problems a model cannot yet solve."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    demo = commands.add_parser("demo", allow_abbrev=False, help="GRPO beside TD-Grokking, on long additions")
    demo.add_argument(
        "--workdir", default="runs/demo", help="the folder for both runs (default: %(default)s)"
    )
    demo.add_argument("--seed", type=int, default=0, help="the seed of both runs (default: %(default)s)")
    train = commands.add_parser(
        "train",
        allow_abbrev=False,
        help="train a policy; the same command resumes",
        epilog="Set any config key with --config.KEY=VALUE, as in --config.grpo.group_size=16.",
    )
    train.add_argument(
        "--config", required=True, metavar="NAME|FILE", help="addition, gsm8k, or a Python file"
    )
    train.add_argument("--workdir", required=True, help="the folder for the run")
    return parser


def _run(argv: Sequence[str] | None) -> None:
    parser = _parser()
    arguments, rest = parser.parse_known_args(argv)
    if arguments.command == "demo":
        if rest:
            parser.error(f"demo does not take {rest[0]}")
        print(table(tdgrok.run_demo(arguments.workdir, seed=arguments.seed)))
        print(f"\nThe plot is {os.path.join(arguments.workdir, 'demo.png')}")
    else:
        from tdgrok.cli.overrides import override

        rows = tdgrok.train(override(tdgrok.load_config(arguments.config), rest), arguments.workdir)
        print(summarise(rows))


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and gives its exit code."""
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")  # It would say that torch is missing.
    logger, handler = logging.getLogger("tdgrok"), _Stderr()
    logger.addHandler(handler)
    logger.propagate = False
    try:
        _run(argv)
    except UserError as error:
        print(f"tdgrok: error: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("tdgrok: interrupted; the same command goes on from what was saved", file=sys.stderr)
        return 130
    finally:
        logger.removeHandler(handler)
        logger.propagate = True
    return 0
