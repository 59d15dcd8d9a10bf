"""The decomposers, by the names that `tree.decomposer` takes."""

from tdgrok.decompose import columns, solution
from tdgrok.decompose.proposal import Decomposer

DECOMPOSERS: dict[str, Decomposer] = {"columns": columns.decompose, "solution": solution.decompose}
