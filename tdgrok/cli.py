"""The `tdgrok` command. Results go to stdout, progress to stderr, and a user's mistake exits with 2.

Each subcommand is one function, under its flags. It imports what it needs itself, so that `--help` waits for
neither NumPy nor JAX.
"""

import argparse
import collections
import contextlib
import json
import logging
import os
import sys
import textwrap
from argparse import Namespace
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import tdgrok
from tdgrok.errors import UserError, ending, first_line
from tdgrok.run.hosts.environment import read_cluster
from tdgrok.run.hosts.supervisor import is_supervised, supervise
from tdgrok.run.hosts.together import together
from tdgrok.run.process import keep_freed_memory

_Flag = tuple[str, dict[str, Any]]  # What argparse's `add_argument` takes.
_Run = Callable[[Namespace], int | None]  # It may give an exit code.

_COMMANDS: dict[str, tuple[_Run, str, Sequence[_Flag]]] = {}
_ON_MANY_HOSTS = ("train", "eval", "compare")


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command in `argv`, by default the process's own, and gives its exit code."""
    keep_freed_memory()
    logger, handler = logging.getLogger("tdgrok"), _WarningPrinter()
    logger.addHandler(handler)
    logger.propagate = False
    try:
        arguments = _parse(sys.argv[1:] if argv is None else argv)
        distributed = arguments.command in _ON_MANY_HOSTS
        if distributed and argv is None and read_cluster() and not is_supervised():
            return supervise(sys.orig_argv[1:])  # This very command again, as a child.
        # Hosts join first, so that all hear of a mistake in the config of one.
        with together() if distributed else contextlib.nullcontext():
            code = arguments.run(arguments)
        sys.stdout.flush()  # A closed pipe must show here, and not as Python exits.
        return code or 0
    except BrokenPipeError:  # The reader has had enough, as `head` does. What is buffered goes nowhere.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except BaseException as error:
        if not (known := ending(error)):
            raise
        known.print()
        return known.code
    finally:
        logger.removeHandler(handler)
        logger.propagate = True


class _WarningPrinter(logging.Handler):
    """Prints warnings. It looks stderr up for each, since the progress display takes that over."""

    def emit(self, record: logging.LogRecord) -> None:
        print(f"tdgrok: warning: {record.getMessage()}", file=sys.stderr)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}; see {self.prog} --help")


def _parser() -> _Parser:
    parser = _Parser("tdgrok", description="Reinforcement learning on problems a model cannot yet solve.")
    parsers = parser.add_subparsers(dest="command", required=True)
    for name, (run, summary, flags) in _COMMANDS.items():
        command = parsers.add_parser(name, allow_abbrev=False, help=summary, description=summary)
        command.set_defaults(run=run)
        for flag, options in flags:
            command.add_argument(flag, **options)
        if "--config" in dict(flags):
            command.epilog = "Set any config key with --config.KEY=VALUE. tdgrok keys lists them."
    return parser


def _parse(argv: Sequence[str]) -> Namespace:
    """The command's flags, with those that set config keys as `overrides`."""
    parser = _parser()
    if argv and argv[0] == "supervise":  # Any flags are the script's own.
        return parser.parse_args(argv)
    # Overrides are taken out first, since argparse would take one that holds a space for a file.
    overrides, others = _split(argv)
    arguments, rest = parser.parse_known_args(others)
    if "config" not in arguments and (rest or overrides):
        parser.error(f"{arguments.command} does not take {(rest + overrides)[0]}")
    arguments.overrides = overrides + rest
    return arguments


def _split(argv: Sequence[str]) -> tuple[list[str], list[str]]:
    """The `--config.KEY=VALUE` flags, and the other arguments. `--config.KEY VALUE` counts as one too."""
    overrides: list[str] = []
    others: list[str] = []
    for before, argument in zip(["", *argv], argv, strict=False):
        if before.startswith("--config.") and "=" not in before and not argument.startswith("--"):
            overrides[-1] += f"={argument}"  # Else config_flags takes `data.eval` for a switch.
        else:
            (overrides if argument.startswith(("--config.", "--noconfig.")) else others).append(argument)
    return overrides, others


def _config(arguments: Namespace) -> Any:
    return override(tdgrok.load_config(arguments.config), arguments.overrides)


def override(config: Any, arguments: Sequence[str]) -> Any:
    """The config with the `--config.KEY=VALUE` flags applied. Any other argument is refused."""
    from absl import flags
    from ml_collections import config_flags

    from tdgrok.config import flatten
    from tdgrok.config_dicts import unknown_key

    keys = flatten(config.to_dict())
    for argument in arguments:
        flag = argument.partition("=")[0]
        prefix, _, key = flag.partition(".")
        if prefix in ("--config", "--noconfig") and key not in keys:
            raise unknown_key(key)
        if flag.startswith("--") and prefix not in ("--config", "--noconfig"):
            raise UserError(f"{flag} is not a flag; set a config key as --config.KEY=VALUE")
    values, argv = flags.FlagValues(), ["tdgrok", *map(_quote_stop_string, arguments)]
    try:
        holder = config_flags.DEFINE_config_dict("config", config, flag_values=values, sys_argv=argv)
        _, *stray = values(argv)
    except (flags.Error, ValueError, TypeError, SyntaxError) as error:
        raise UserError(f"{first_line(error)}; tdgrok keys shows each key's default") from None
    if stray:
        raise UserError(f"{stray[0]} is not a flag; quote a value that has spaces")
    return holder.value


def _quote_stop_string(argument: str) -> str:
    """Makes bare text one of `sampler.end_tokens`. config_flags would refuse a space in it, or a number."""
    flag, _, text = argument.partition("=")
    bare = flag == "--config.sampler.end_tokens" and text and not text.startswith(("(", "[", "'", '"'))
    return f"{flag}={text!r}" if bare else argument


def _command(name: str, summary: str, *flags: _Flag) -> Callable[[_Run], _Run]:
    """A decorator that makes a function the subcommand `name`."""

    def register(run: _Run) -> _Run:
        _COMMANDS[name] = run, summary, flags
        return run

    return register


def _flag(name: str, meaning: str, **options: Any) -> _Flag:
    return name, {"help": meaning, **options}


def _part(text: str) -> tuple[int, int]:
    first, _, second = text.partition("/")
    if not (first.isdecimal() and second.isdecimal() and int(first) <= int(second) > 0):
        raise argparse.ArgumentTypeError(f"{text} is not of the form I/N, with I from 0 to N")
    return int(first), int(second)


_CONFIGS = "a name, such as starter, addition, gsm8k or medical; a Python file; or a workdir"
_CONFIG = _flag("--config", _CONFIGS, metavar="NAME|FILE", required=True)
_OPTIONAL_CONFIG = _flag("--config", _CONFIGS, metavar="NAME|FILE", default="")
_STEP = _flag(
    "--step",
    "a kept checkpoint's step, or the best by the run's evaluations (default: the latest)",
    metavar="N|best",
)


@_command(
    "demo",
    "GRPO beside TD-Grokking, on long additions",
    _flag("--workdir", "the folder for both runs (default: %(default)s)", default="runs/demo"),
    _flag("--seed", "the seed of both runs (default: %(default)s)", type=int, default=0),
)
def _demo(arguments: Namespace) -> None:
    from tdgrok.report.summary import UNITS_FIRST, table

    print(table(tdgrok.run_demo(arguments.workdir, seed=arguments.seed)))
    print(f"\n{UNITS_FIRST}\nThe plot is {os.path.join(arguments.workdir, 'demo.png')}")


@_command(
    "train",
    "train a policy; the same command resumes",
    _CONFIG,
    _flag("--workdir", "the folder for the run", required=True),
)
def _train(arguments: Namespace) -> None:
    from tdgrok.report.summary import headline, listed

    config = _config(arguments)
    rows = tdgrok.train(config, arguments.workdir)
    page = os.path.join(arguments.workdir, "report.html") if config.log.report_seconds else ""
    print(listed(headline(rows) | {"report": page}))


@_command(
    "eval",
    "score a run's checkpoint, or else the base model, on the whole of each source in data.eval",
    _CONFIG,
    _flag("--workdir", "the folder of a run or its checkpoint; for the base model, a new one", required=True),
    _STEP,
)
def _evaluate(arguments: Namespace) -> None:
    from tdgrok.report.summary import benchmark_tables

    print(benchmark_tables(tdgrok.evaluate(_config(arguments), arguments.workdir, step=arguments.step)))


@_command(
    "compare",
    "train methods by seeds on one budget of tokens, and tabulate them; the same command resumes",
    _CONFIG,
    _flag(
        "--methods",
        "each METHOD or METHOD+KEY=VALUE; the others are set beside the first (default: %(default)s)",
        default="grpo,td_grokking",
        metavar="A,B",
    ),
    _flag("--seeds", "how many (default: %(default)s)", type=int, default=3, metavar="N"),
    _flag(
        "--part", "take every Nth run from the Ith; 0/N takes none", type=_part, default="1/1", metavar="I/N"
    ),
    _flag("--workdir", "the folder for the runs, the tables and the curves", required=True),
)
def _compare(arguments: Namespace) -> None:
    from tdgrok.report.comparison import brief_tables, plain

    options = {name: getattr(arguments, name) for name in ("methods", "seeds", "part")}
    config = _config(arguments)
    page = ", and report.html" * bool(config.log.report_seconds)
    summary = tdgrok.compare(config, arguments.workdir, **options)
    if missing := summary["missing"]:
        print(
            f"Runs still to come from other parts: {len(missing)}, such as {missing[0]}. Then run this again."
        )
    else:
        print(plain(brief_tables(summary)))
        print(f"\nAll of it is in {arguments.workdir}: compare.json, .md, .tex and .png{page}")


@_command(
    "decompose",
    "build the trees of zero-reward roots, and their parquet views; the same command resumes",
    _CONFIG,
    _flag("--all", "take every root, and probe no policy", action="store_true"),
    _flag("--workdir", "the folder for the trees", required=True),
)
def _decompose(arguments: Namespace) -> int:
    from tdgrok.report.summary import tree_summary

    result = tdgrok.build_trees(_config(arguments), arguments.workdir, every_root=arguments.all)
    print(tree_summary(result))
    return 1 if result["unfinished"] else 0  # A script must not publish half of the trees.


@_command(
    "preflight",
    "check a config for a TPU slice, here, and say whether it fits and how fast it can be",
    _CONFIG,
    _flag("--tpu", "such as v6e-16, v5litepod-64 or v4-32", required=True, metavar="SLICE"),
    _flag("--strict", "refuse bad data and a missing teacher", action="store_true"),
    _flag("--prompt-tokens", "a prompt's length, for a step's least time", type=int, metavar="N"),
    _flag("--response-tokens", "the responses' mean length, for the same", type=int, metavar="N"),
)
def _preflight(arguments: Namespace) -> None:
    from tdgrok.report.summary import memory_table

    options = {name: getattr(arguments, name) for name in ("strict", "prompt_tokens", "response_tokens")}
    result = tdgrok.preflight(_config(arguments), arguments.tpu, **options)
    print(memory_table(result), flush=True)
    if result["fits"] is False:
        raise UserError(result["advice"])


@_command(
    "supervise",
    "run your own Python script on one of many hosts, so that a lost host ends it with one line and exit 75",
    _flag("script", "a file that calls tdgrok.train, evaluate or compare", metavar="SCRIPT.py"),
    _flag("rest", "the script's own", nargs=argparse.REMAINDER, metavar="ARGUMENT"),
)
def _supervise(arguments: Namespace) -> int:
    if not os.path.isfile(arguments.script):
        raise UserError(f"there is no file {arguments.script}; give the path of your Python script")
    return supervise([arguments.script, *arguments.rest])


@_command(
    "export",
    "write a run's checkpoint as a Hugging Face folder, with any adapters merged",
    _flag("workdir", "the folder of a run or of its checkpoint", metavar="DIR"),
    _flag("out", "a new or empty folder for the model", metavar="OUT"),
    _STEP,
    _flag("--dtype", "float32 (the default) or bfloat16", default="float32"),
)
def _export(arguments: Namespace) -> None:
    print(tdgrok.export(arguments.workdir, arguments.out, step=arguments.step, dtype=arguments.dtype))


@_command(
    "report",
    "write report.html afresh, for a run, a comparison or the trees of decompose",
    _flag("workdir", "its workdir", metavar="DIR"),
)
def _report(arguments: Namespace) -> None:
    print(tdgrok.write_report(arguments.workdir))


@_command(
    "keys",
    "list the config keys, each with its default and its meaning",
    _flag("words", "only the keys that speak of all these", nargs="*", metavar="WORD"),
)
def _keys(arguments: Namespace) -> None:
    asked, found = " ".join(arguments.words), tdgrok.config_keys()
    for word in asked.lower().split():
        found = [key for key in found if word in f"{key['key']} {key['meaning']}".lower()]
    if not found:
        raise UserError(f"no config key speaks of {asked}; tdgrok keys lists them all")
    for key in found:
        print(f"{key['key']} = {key['default']!r}")
        print(textwrap.fill(key["meaning"], 80, initial_indent="    ", subsequent_indent="    "))


@_command(
    "problems",
    "print problems as they are read, as JSON Lines",
    _OPTIONAL_CONFIG,
    _flag("sources", "a file, a glob, or a data set's name", nargs="+", metavar="SOURCE"),
)
def _problems(arguments: Namespace) -> None:
    from tdgrok.run.inputs import list_problems

    for problem in list_problems(",".join(arguments.sources), _config(arguments)):
        print(json.dumps({"id": problem.id, **problem.to_json()}))


@_command(
    "grade",
    "print rows of responses again, with correct and reason",
    _OPTIONAL_CONFIG,
    _flag("file", "JSON Lines with response and answer, or - for stdin", metavar="FILE"),
)
def _grade(arguments: Namespace) -> None:
    from tdgrok.verify.rows import dumps

    rows = tdgrok.grade(
        arguments.file, _config(arguments) if arguments.config or arguments.overrides else None
    )
    for row in rows:
        print(dumps(row))
    sys.stdout.flush()
    reasons = collections.Counter(row["reason"] for row in rows).most_common()
    counts = ", ".join(f"{count:,} {reason}" for reason, count in reasons)
    print(f"{len(rows):,} graded: {counts}".rstrip(": "), file=sys.stderr)
