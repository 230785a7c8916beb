"""The words of a law, which every requirement that applies the law shows."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

Body = TypeVar("Body", bound=Callable[..., Any])


class Wording(NamedTuple):
    """A rule, and the harm of breaking it.

    As a decorator it documents a requirement's body. The body's own docstring, if it has one, follows the rule, and
    says what is particular to its kind.
    """

    rule: str
    harm: str

    def __call__(self, body: Body) -> Body:
        body.__doc__ = "\n\n".join(filter(None, [self.rule, inspect.cleandoc(body.__doc__ or ""), self.harm]))
        return body
