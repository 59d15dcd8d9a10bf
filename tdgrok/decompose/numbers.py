"""Reads numbers and plain arithmetic as exact fractions."""

import ast
import operator
import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any

MAX_CHARACTERS = 1000  # Of a number.
MAX_EXPRESSION = 500

DECIMAL = r"(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+)"
# A number that follows an equals sign, and that no more arithmetic follows.
RESULT = re.compile(
    rf"=\s*\\?[$\u00a3\u20ac]?\s*((?>-?{DECIMAL}(?:/\d+(?![ ]*=))?))"
    r"(?! *(?:[-+*/\u00d7^]|x |\\times|\\cdot))",
    re.ASCII,
)
_NUMBER = re.compile(rf"([-+]?)\s*({DECIMAL}(?:[eE][-+]?\d{{1,3}})?)(?:\s*/\s*({DECIMAL}))?", re.ASCII)
_LATEX_FRACTION = re.compile(r"(?<![\d\s])\s*\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}\Z")
_DECORATION = re.compile(r"\\?\$|\\[,!()]|[\u00a3\u20ac]")
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


def parse_number(text: str) -> Fraction | None:
    r"""The value of a lone number (`-3`, `$1,250.50`, `1e-5`, `3/4`, `\frac{3}{4}`), else None."""
    if len(text) > MAX_CHARACTERS:
        return None
    text = _DECORATION.sub("", text).replace("\u2212", "-").replace("{,}", ",").strip()
    match = _NUMBER.fullmatch(_LATEX_FRACTION.sub(r"\1/\2", text))
    if not match:
        return None
    sign, numerator, denominator = (part.replace(",", "") for part in match.groups("1"))
    return Fraction(sign + numerator) / Fraction(denominator) if Fraction(denominator) else None


def numbers_in(text: str) -> list[Fraction]:
    """The unsigned decimals that stand in a text, in order."""
    found = re.findall(DECIMAL, text, re.ASCII)
    return [Fraction(number.replace(",", "")) for number in found if len(number) <= MAX_CHARACTERS]


def fractions_in(text: str) -> set[Fraction]:
    """The values of the `a/b` in a text."""
    return {value for pair in re.findall(rf"{DECIMAL} ?/ ?{DECIMAL}", text) if (value := parse_number(pair))}


def calculate(expression: str) -> Fraction | None:
    """The exact value of decimals joined by `+ - * /` and brackets. The text is parsed, and never run.

    Returns None for any other text, and for a division by zero.
    """
    if len(expression) > MAX_EXPRESSION or not re.fullmatch(r"[0-9.+\-*/() ]+", expression):
        return None
    source = re.sub(r"(?<![\d.])0+(?=\d)", "", expression.strip())  # Python refuses 05.
    try:
        return _value(ast.parse(source, mode="eval").body, source)
    except (SyntaxError, ValueError, RecursionError, ZeroDivisionError):
        return None


def _value(node: ast.expr, source: str) -> Fraction:
    match node:
        case ast.Constant(value=int() | float()):
            return Fraction(source[node.col_offset : node.end_col_offset])
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_value(operand, source))
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_value(left, source), _value(right, source))
    raise ValueError("not arithmetic")
