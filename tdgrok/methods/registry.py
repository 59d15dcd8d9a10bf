"""The methods, by the names that `method` takes."""

from tdgrok.config import Config
from tdgrok.decompose.registry import DECOMPOSERS
from tdgrok.errors import UserError, suggest
from tdgrok.methods.grpo import Grpo
from tdgrok.methods.method import Method
from tdgrok.methods.td_grokking import TdGrokking

METHODS: dict[str, type[Method]] = {"td_grokking": TdGrokking, "grpo": Grpo}


def check_names(config: Config) -> None:
    """Refuses a method or a decomposer that does not exist."""
    for key, name, known in [
        ("method", config.method, list(METHODS)),
        ("tree.decomposer", config.tree.decomposer, list(DECOMPOSERS)),
    ]:
        if name not in known:
            raise UserError(f"{key}={name} is not known; {suggest(name, known)}")
