"""Splitting a problem into subproblems, and checking each. tree/admission.py then has the last word.

    proposal.py     what a decomposer takes and returns
    registry.py     the decomposers by name, and how `auto` chooses among them
    remainder*.py   the decomposer that gives away the start of a worked solution
    stored*.py      the decomposer that reads trees from a file
    custom.py       a user's own function as a decomposer
    teacher/        the decomposer that asks a model
    checks/         why a proposal is rejected
    text.py, numbers.py   reading of prose and numbers, which the above share

The decomposers that suit one source of problems are in `tdgrok.tasks`.
"""
