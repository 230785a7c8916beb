"""Puts our code around other packages' functions, without importing any package that the script doesn't."""

import functools
import sys
from collections import defaultdict
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Function = Callable[..., Any]
Hook = Callable[[Any], None]


def around(owner: Any, *names: str) -> Callable[[Function], Function]:
    """Decorates ``wrapper(real, ...)``, which then takes the place of each of ``names`` that ``owner`` has."""

    def replace(name: str, wrapper: Function) -> None:
        real = getattr(owner, name)
        setattr(owner, name, functools.wraps(real)(lambda *args, **kwargs: wrapper(real, *args, **kwargs)))

    def install(wrapper: Function) -> Function:
        for name in names:
            if hasattr(owner, name):
                replace(name, wrapper)
        return wrapper

    return install


class _ImportWatcher:
    def __init__(self) -> None:
        self.hooks: defaultdict[str, list[Hook]] = defaultdict(list)

    def find_spec(self, name: str, path: Any = None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not self.hooks.get(name):
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and spec.loader is not None:

            @around(spec.loader, "exec_module")
            def execute(real: Function, module: ModuleType) -> None:
                real(module)
                if module.__name__ == name:
                    for hook in self.hooks.pop(name, []):
                        hook(module)

        return spec


_watcher = _ImportWatcher()


def after_import(name: str) -> Callable[[Hook], Hook]:
    """Decorates ``hook(module)``, which runs once the module has been imported; at once, if it has been."""

    def register(hook: Hook) -> Hook:
        if _watcher not in sys.meta_path:
            sys.meta_path.insert(0, _watcher)
        if name in sys.modules:
            hook(sys.modules[name])
        else:
            _watcher.hooks[name].append(hook)
        return hook

    return register
