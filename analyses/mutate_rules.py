"""Plant one fault at a time in the rules that give verdicts, and see that a test fails for each.

    uv run python analyses/mutate_rules.py [part of a module's name ...]

A mutant runs in a fork of one warm pytest process, against its module's tests.
mutmut is not used: it skips properties, which hold several rules, and it neither drops a condition,
moves a named margin nor exchanges `all` and `any`.
"""

import ast
import gc
import importlib
import os
import signal
import sys
import time
import tomllib
from collections import Counter, defaultdict
from enum import StrEnum
from pathlib import Path
from types import CodeType, FunctionType

import pytest
from _pytest.runner import runtestprotocol

SETTINGS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
SECONDS = 30  # after which a mutant counts as an endless loop
SHIFT = 1.1  # a margin or a level is multiplied and divided by this
WORDING = {"Reason", "InputError", "progress", "advance"}  # calls whose arguments decide nothing

COMPARISONS = {
    ast.Lt: (ast.LtE, ast.GtE),
    ast.LtE: (ast.Lt, ast.Gt),
    ast.Gt: (ast.GtE, ast.LtE),
    ast.GtE: (ast.Gt, ast.Lt),
    ast.Eq: (ast.NotEq,),
    ast.NotEq: (ast.Eq,),
    ast.Is: (ast.IsNot,),
    ast.IsNot: (ast.Is,),
    ast.In: (ast.NotIn,),
    ast.NotIn: (ast.In,),
}
OPPOSITES = (
    *((ast.Add, ast.Sub), (ast.Mult, ast.Div), (ast.BitAnd, ast.BitOr), (ast.And, ast.Or)),
    *(("all", "any"), ("min", "max"), ("minimum", "maximum"), ("argmin", "argmax")),
    *(("p_greater", "p_less"), ("low", "high"), ("alone", "added"), ("p_adjusted", "p_value")),
)
OPPOSITE = dict(OPPOSITES) | {b: a for a, b in OPPOSITES}


def forced(condition):
    """Never true, and always true. It is still evaluated, since it may bind a name."""
    yield ast.BoolOp(ast.And(), [condition, ast.Constant(False)])
    yield ast.BoolOp(ast.Or(), [condition, ast.Constant(True)])


def faults(node, names):
    """What may take the place of a node. `names` are those of its module."""
    match node:
        case ast.Compare(left, operators, rights):
            for at, operator in enumerate(operators):
                for other in COMPARISONS[type(operator)]:
                    yield ast.Compare(
                        left, [*operators[:at], other(), *operators[at + 1 :]], rights
                    )
            if len(operators) > 1:
                yield ast.Compare(left, operators[:-1], rights[:-1])
                yield ast.Compare(rights[0], operators[1:], rights[1:])
        case ast.BoolOp(operator, parts):
            yield ast.BoolOp(OPPOSITE[type(operator)](), parts)
            for part in parts:
                rest = [other for other in parts if other is not part]
                yield ast.BoolOp(operator, rest) if len(rest) > 1 else rest[0]
        case ast.BinOp(left, operator, right) if type(operator) in OPPOSITE:
            yield ast.BinOp(left, OPPOSITE[type(operator)](), right)
        case ast.UnaryOp(operand=operand) | ast.Call(ast.Name("abs"), [operand]):
            yield operand
        case ast.Constant(bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(float(value)) if value:
            yield from (ast.Constant(float(f"{x:.3g}")) for x in (value * SHIFT, value / SHIFT))
        case ast.Constant(int(value) | float(value)):
            yield ast.Constant(value + 1)
        case ast.Name(name, ast.Load()) if name in OPPOSITE:
            yield ast.Name(OPPOSITE[name], ast.Load())
        case ast.Attribute(owner, name, ast.Load()) if name in OPPOSITE:
            yield ast.Attribute(owner, OPPOSITE[name], ast.Load())
        case ast.Name(name) | ast.Attribute(ast.Name(), name) if name.isupper():
            value = eval(ast.unparse(node), dict(names)) if len(name) > 1 else None
            if isinstance(value, StrEnum):
                others = (other.name for other in type(value) if other is not value)
                yield from (ast.Attribute(node.value, other, ast.Load()) for other in others)
            elif isinstance(value, int | float):
                yield from (
                    ast.BinOp(node, by(), ast.Constant(SHIFT)) for by in (ast.Mult, ast.Div)
                )
        case ast.Expr(ast.Call() | ast.Yield()) | ast.AugAssign() | ast.Raise() | ast.Continue():
            yield ast.Pass()
        case ast.Assign([ast.Attribute() | ast.Subscript() | ast.Tuple([ast.Attribute(), *_])]):
            yield ast.Pass()


def is_wording(node):
    call = node.value if isinstance(node, ast.Expr) else node
    return isinstance(call, ast.Call) and ast.unparse(call.func) in WORDING


def mutate(parent, names):
    """Plant each fault under `parent` in turn, and yield its line and description meanwhile."""
    for field, value in list(ast.iter_fields(parent)):
        if field in (
            "annotation",
            "returns",
            "decorator_list",
            "pattern",
            "defaults",
            "kw_defaults",
        ):
            continue
        holder, keys = (
            (value, range(len(value))) if isinstance(value, list) else (vars(parent), [field])
        )
        for key in keys:
            node = holder[key]
            if not isinstance(node, ast.AST) or is_wording(node):
                continue
            if isinstance(node, ast.keyword) and node.arg == "strict":
                continue
            planted = [*faults(node, names), *(forced(node) if field in ("test", "ifs") else ())]
            # A lone name or number is shown with what surrounds it, to tell it from its like.
            is_lone = isinstance(node, ast.Name | ast.Constant | ast.Attribute)
            shown = parent if is_lone and isinstance(parent, ast.expr | ast.keyword) else None
            before = ast.unparse(shown or node)
            for fault in planted:
                holder[key] = fault
                yield node.lineno, f"{before} → {ast.unparse(shown or fault)}"
            holder[key] = node
            yield from mutate(node, names)


def definitions(tree):
    """Each function and method, by its qualified name."""
    for node in tree.body:
        if isinstance(node, ast.FunctionDef):
            yield node.name, node
        elif isinstance(node, ast.ClassDef):
            yield from ((f"{node.name}.{name}", method) for name, method in definitions(node))


def compiled(definition, path):
    module = ast.fix_missing_locations(ast.Module([definition], []))
    constants = compile(module, path, "exec").co_consts
    return next(x for x in constants if isinstance(x, CodeType) and x.co_name == definition.name)


def files_of(rules):
    return [Path(__file__).resolve().parents[1] / "tests" / file for file in rules["tests"]]


def passes(test):
    return all(report.passed for report in runtestprotocol(test, log=False))


def tests_by_code(tests):
    """The tests that call each function, the quickest first."""
    reaching, seconds = defaultdict(set), {}
    for test in tests:
        start = time.process_time()
        sys.settrace(lambda frame, *_, test=test: reaching[frame.f_code].add(test))
        passed = passes(test)
        sys.settrace(None)
        assert passed, f"{test.nodeid} fails with no fault planted"
        seconds[test] = time.process_time() - start
    return {code: sorted(own, key=seconds.get) for code, own in reaching.items()}


def is_killed(function, code, tests):
    """Moves the test that kills it to the front, since the next mutant is much the same."""
    read, write = os.pipe()
    if not (child := os.fork()):
        signal.alarm(SECONDS)
        function.__code__ = code
        for test in tests:
            os.write(write, b".")
            if not passes(test):
                os._exit(1)
        os._exit(0)
    os.close(write)
    with os.fdopen(read) as pipe:
        started = len(pipe.read())
    if failed := os.waitpid(child, 0)[1] != 0:
        tests.insert(0, tests.pop(started - 1))
    return failed


class Mutation:
    """A pytest plugin that takes over once the tests are collected."""

    def __init__(self, modules):
        self.modules = modules
        self.counts = Counter(dict.fromkeys(("killed", "change no verdict", "survived"), 0))

    def pytest_runtestloop(self, session):
        assert not session.testsfailed, "the tests could not be collected"
        reaching = tests_by_code(session.items)
        functions = {
            (x.__code__.co_filename, x.__code__.co_qualname): x
            for x in gc.get_objects()
            if type(x) is FunctionType
        }
        gc.freeze()  # so that a fork copies less
        for name, rules in self.modules.items():
            module = importlib.import_module(f"causalprobe.{name}")
            found = dict(definitions(ast.parse(Path(module.__file__).read_text())))
            for rule in rules.get("only") or [x for x in found if x not in rules.get("but", ())]:
                function = functions[module.__file__, rule]
                tests = [
                    x for x in reaching.get(function.__code__, ()) if x.path in files_of(rules)
                ]
                unchanged = compiled(found[rule], module.__file__)
                assert not is_killed(function, unchanged, tests[:3]), f"{rule} fails unchanged"
                for line, fault in mutate(found[rule], vars(module)):
                    if is_killed(function, compiled(found[rule], module.__file__), tests):
                        self.counts["killed"] += 1
                    elif f"{rule}: {fault}" in rules.get("harmless", ()):
                        self.counts["change no verdict"] += 1
                    else:
                        self.counts["survived"] += 1
                        print(f"{name}:{line} {rule}: {fault}", flush=True)
        return True

    def pytest_runtest_makereport(self, call):
        """Without the traceback, which takes longer to format than a test takes to run."""
        outcome = "failed" if call.excinfo else "passed"
        return pytest.TestReport("", ("", 0, ""), {}, outcome, None, call.when)


if __name__ == "__main__":
    wanted = sys.argv[1:] or [""]
    mutation = Mutation({k: v for k, v in SETTINGS.items() if any(part in k for part in wanted)})
    files = sorted({str(file) for rules in mutation.modules.values() for file in files_of(rules)})
    options = ["-n0", "-qs", "--assert=plain", "--noconftest", "-p", "no:cacheprovider"]
    status = pytest.main([*options, *files], plugins=[mutation])
    print(f"{mutation.counts.total()} mutants:", dict(mutation.counts))
    sys.exit(status or mutation.counts["survived"] > 0)
