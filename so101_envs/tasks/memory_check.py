"""Finding, before it runs, where a Warp function uses memory that its task has not declared.

Warp checks no index. One that is worked out as the function runs lands in the row's guard.
"""

import ast
import inspect
import textwrap
from collections.abc import Iterable
from typing import Any

import warp as wp


def _value_of(node: ast.expr, function: Any) -> Any:
    """Work out an expression of constants. One with a local variable or a call gives None."""
    variables = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
    for part in ast.walk(node):
        is_local = isinstance(part, ast.Name) and part.id in function.__code__.co_varnames
        if is_local or isinstance(part, ast.Call):
            return None
    try:
        return eval(compile(ast.Expression(node), "<task>", "eval"), variables)
    except (NameError, AttributeError):  # Warp will say so, in its own words
        return None


def check_memory(functions: Iterable[Any], declared: int) -> None:
    """Raise ValueError for an index beyond the declared, in those functions or any they call."""
    left, seen = list(functions), set()
    while left:
        function = getattr(each := left.pop(), "func", None)
        if not isinstance(each, wp.Function) or function is None or function in seen:
            continue
        seen.add(function)
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function)))):
            if isinstance(node, ast.Call):
                left.append(_value_of(node.func, function))
            elif isinstance(node, ast.Subscript) and getattr(node.value, "attr", "") == "memory":
                index = _value_of(node.slice, function)
                if not -declared <= (index if isinstance(index, int) else 0) < declared:
                    raise ValueError(
                        f"{function.__name__} uses {ast.unparse(node)}, and the task declares "
                        f"memory={declared}; declare more"
                    )
