"""SyntaxGym's formulas on region surprisals, such as `[(6;%match%) < (6;%mismatch%)] & …`.

A formula is respelt in Python's syntax and parsed into a tree, of which only sums, comparisons
and their junctions are accepted. Nothing is ever executed.
"""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from causalprobe.errors import InputError

MAX_SYMBOLS = 500  # so that no formula comes near Python's limit on recursion, which libraries move
EQUAL = 1e-3  # bits; SyntaxGym's tolerance for `=`
_TOKEN = re.compile(
    r"\(\s*(?P<region>[0-9]{1,6}|\*)\s*;\s*%(?P<condition>[^%]+)%\s*\)"
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,2})?)|\S"
)
# Groups become lists of one, which stay in the tree as parentheses do not.
_SIGNS = {"(": "[", ")": "]", "&": "and", "|": "or", "=": "=="} | {x: x for x in "[]<>+-"}


class Region(NamedTuple):
    condition: str
    number: int | None  # None is the whole sentence


@dataclass(frozen=True)
class Inequality:
    """Σ sign·surprisal + constant is above 0, or equal to it."""

    terms: tuple[tuple[float, Region], ...]
    constant: float = 0.0
    is_equality: bool = False

    def slack(self, surprisals: Mapping[Region, float]) -> float:
        """By how much it holds; negative where it fails."""
        total = self.constant + sum(sign * surprisals[region] for sign, region in self.terms)
        return EQUAL - abs(total) if self.is_equality else total

    def regions(self) -> Iterator[Region]:
        return (region for _, region in self.terms)

    @property
    def preference(self) -> tuple[Region, Region] | None:
        """The less and the more surprising region, if that is all that it says."""
        terms = sorted(self.terms, key=lambda term: term[0])
        if self.is_equality or self.constant or [sign for sign, _ in terms] != [-1, 1]:
            return None
        return terms[0][1], terms[1][1]


@dataclass(frozen=True)
class Junction:
    parts: tuple["Formula", ...]
    needs_all: bool = True
    preference = None

    def slack(self, surprisals: Mapping[Region, float]) -> float:
        return (min if self.needs_all else max)(part.slack(surprisals) for part in self.parts)

    def regions(self) -> Iterator[Region]:
        return (region for part in self.parts for region in part.regions())


Formula = Inequality | Junction


def required(formula: Formula) -> list[Formula]:
    """The parts that must each hold."""
    if isinstance(formula, Junction) and formula.needs_all:
        return [inner for part in formula.parts for inner in required(part)]
    return [formula]


class _Fault(Exception):
    pass


def _terms(node: ast.expr, sign: float) -> Iterator[tuple[float, Region | None]]:
    """Each region with its sign, and each number with None."""
    match node:
        case ast.List(elts=[inner]):
            yield from _terms(inner, sign)
        case ast.UnaryOp(op=operator, operand=inner):
            yield from _terms(inner, -sign if isinstance(operator, ast.USub) else sign)
        case ast.BinOp(left=left, op=operator, right=right):
            yield from _terms(left, sign)
            yield from _terms(right, -sign if isinstance(operator, ast.Sub) else sign)
        case ast.Constant(value=float(number)):
            yield sign * number, None
        case ast.Set(elts=[ast.Constant(value=str(name)), ast.Constant(value=int(number))]):
            yield sign, Region(name, None if number is True else number)
        case _:
            raise _Fault("only regions and numbers can be added and compared")


def _formula(node: ast.expr) -> Formula:
    match node:
        case ast.List(elts=[inner]):
            return _formula(inner)
        case ast.BoolOp(op=operator, values=parts):
            if any(isinstance(part, ast.BoolOp) for part in parts):
                raise _Fault("it mixes & and | without brackets")
            return Junction(tuple(map(_formula, parts)), isinstance(operator, ast.And))
        case ast.Compare(left=left, ops=[operator], comparators=[right]):
            sign = -1.0 if isinstance(operator, ast.Lt) else 1.0
            terms = [*_terms(left, sign), *_terms(right, -sign)]
            return Inequality(
                tuple((value, region) for value, region in terms if region),
                sum(value for value, region in terms if not region),
                isinstance(operator, ast.Eq),
            )
    raise _Fault("each part must be one comparison, with <, > or =")


def _respelt(token: re.Match[str]) -> str:
    if token["region"]:
        number = True if token["region"] == "*" else int(token["region"])
        return f"{{{token['condition']!r}, {number}}}"
    if token["number"]:
        return repr(float(token["number"]))
    if token[0] not in _SIGNS:
        raise _Fault(f"{token[0]!r} has no meaning at character {token.start() + 1}")
    return _SIGNS[token[0]]


def parse_formula(text: str, source: str) -> Formula:
    try:
        symbols = [_respelt(token) for token in islice(_TOKEN.finditer(text), MAX_SYMBOLS + 1)]
        if len(symbols) > MAX_SYMBOLS:
            raise _Fault(f"it has over {MAX_SYMBOLS} regions, numbers and signs")
        formula = _formula(ast.parse(" ".join(symbols), mode="eval").body)
        if not any(formula.regions()):
            raise _Fault("it names no region")
        return formula
    except (_Fault, SyntaxError, RecursionError, MemoryError) as error:
        cause = error if isinstance(error, _Fault) else "a bracket or an operator is out of place"
        raise InputError(f"{source}: cannot read the formula {text[:80]!r}: {cause}.") from error
