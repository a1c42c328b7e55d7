"""Decorators that give a function of one `Options` object the signature of that class's constructor.

Type checkers see the fields as parameters through `ParamSpec`; `help` and notebooks see them through `__signature__`.
"""

from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from inspect import Parameter, Signature, cleandoc, signature
from typing import Any, Concatenate


def accept_arguments[**P, A, R](arguments_type: Callable[P, A]) -> Callable[[Callable[[A], R]], Callable[P, R]]:
    return lambda function: _wrap_function(function, arguments_type, leading_count=0)


def accept_method_arguments[**P, A, S, R](
    arguments_type: Callable[P, A],
) -> Callable[[Callable[[S, A], R]], Callable[Concatenate[S, P], R]]:
    return lambda method: _wrap_function(method, arguments_type, leading_count=1)


def accept_parameters[**P, S](
    parameters_type: Callable[P, object],
) -> Callable[[Callable[Concatenate[S, ...], None]], Callable[Concatenate[S, P], None]]:
    """For an estimator's `__init__(self, **parameters)`. As scikit-learn requires, it validates no value."""

    def decorate(method: Callable[..., None]) -> Any:
        @wraps(method)
        def initialise(self: S, **keywords: Any) -> None:
            bound = signature(parameters_type).bind(**keywords)
            bound.apply_defaults()
            method(self, **bound.arguments)

        return _copy_signature(initialise, parameters_type, leading_count=1)

    return decorate


def _wrap_function(function: Callable[..., Any], arguments_type: Any, leading_count: int) -> Any:
    @wraps(function)
    def call(*values: Any, **keywords: Any) -> Any:
        return function(*values[:leading_count], arguments_type(*values[leading_count:], **keywords))

    return _copy_signature(call, arguments_type, leading_count)


def _copy_signature(function: Any, options_type: Any, leading_count: int) -> Any:
    parameters = signature(options_type).parameters
    leading = [Parameter("self", Parameter.POSITIONAL_OR_KEYWORD)] * leading_count
    function.__signature__ = Signature([*leading, *parameters.values()])
    docs = {field.name: field.doc for field in fields(options_type)}
    lines = [cleandoc(function.__doc__ or ""), "", "Parameters", "----------"]
    function.__doc__ = "\n".join([*lines, *(f"{name}\n    {docs[name]}" for name in parameters)])
    return function
