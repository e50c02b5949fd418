"""The identity of a function or class that has no source file, as in a notebook."""

import dis
import hashlib
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import CellType, CodeType, FunctionType, LazyImportType, MethodType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from dropexp.backends.code.digests import compute_digest, compute_syntax_digest
from dropexp.backends.code.sources import Modules, collect_modules, is_installed

# Class attributes that depend on the position in a file or on earlier introspection.
IGNORED_ATTRIBUTES = frozenset(
    (
        *("__module__", "__doc__", "__dict__", "__weakref__", "__firstlineno__", "_abc_impl"),
        *("__annotate_func__", "__annotations_cache__", "__annotations__", "__slotnames__"),
    )
)


def get_defining_file(value: Any) -> Path | None:
    """Return the file from which `value` can be imported by name, if there is one."""
    module = (
        value
        if isinstance(value, ModuleType)
        else sys.modules.get(getattr(value, "__module__", ""))
    )
    file = getattr(module, "__file__", None)
    is_attribute = (
        module is value or getattr(module, getattr(value, "__qualname__", ""), None) is value
    )
    return (
        Path(file).resolve()
        if module and file and is_attribute and module.__name__ != "__main__"
        else None
    )


class Fingerprinter:
    """Hashes bytecode and every value that it refers to, and collects the local modules."""

    def __init__(self) -> None:
        self.visited: dict[int, tuple[int, Any]] = {}  # with the objects, so that ids stay unique
        self.library_names: set[str] = set()  # of the installed modules that it refers to
        self.modules: Modules = {}

    def compute_digest(self, value: Any) -> str:
        """Return a digest that also covers the local modules that `value` refers to."""
        parts = [
            *self.describe_value(value),
            *sorted(compute_syntax_digest(m.source) for m in self.modules.values()),
        ]
        return compute_digest(parts)

    def describe_value(self, value: Any) -> Iterator[str]:
        if value is None or isinstance(value, bool | int | float | complex | str | bytes):
            yield repr(value)
        elif isinstance(value, tuple | frozenset) or id(value) not in self.visited:
            if not isinstance(value, tuple | frozenset):
                self.visited[id(value)] = len(self.visited), value
            parts = self.get_parts(value)
            yield f"{type(value).__name__} of {len(parts)}"
            for part in parts:
                yield from self.describe_value(part)
        else:
            yield f"object {self.visited[id(value)][0]}"

    def get_parts(self, value: Any) -> list[Any]:
        if isinstance(value, ModuleType | FunctionType | type):
            module_name = value.__name__ if isinstance(value, ModuleType) else value.__module__
            path = get_defining_file(value)
            if path and path.suffix == ".py" and not is_installed(path):
                self.modules |= collect_modules(path, name=module_name)
            if path or isinstance(value, ModuleType) or module_name in sys.builtin_module_names:
                self.library_names.add(module_name)
                return [module_name, value.__name__]
        match value:
            case FunctionType():
                names = sorted(list_names(value.__code__) & value.__globals__.keys())
                referenced = {name: resolve_lazy_import(value.__globals__[name]) for name in names}
                value.__globals__.update(referenced)  # an unresolved import cannot be pickled
                defaults = value.__defaults__, value.__kwdefaults__
                return [value.__code__, *defaults, value.__closure__, referenced]
            case CodeType():
                # Instructions refer to constants by value, so a docstring is not among them.
                instructions = [(each.opname, each.argval) for each in dis.get_instructions(value)]
                return [tuple(instructions), value.co_varnames, value.co_exceptiontable]
            case type():
                attributes = {k: v for k, v in vars(value).items() if k not in IGNORED_ATTRIBUTES}
                return [value.__bases__, attributes]
            case CellType():
                return [value.cell_contents] if value != CellType() else []
            case MethodType():
                return [value.__func__, value.__self__]
            case classmethod() | staticmethod():
                return [value.__func__]
            case property():
                return [value.fget, value.fset]
            case partial():
                return [value.func, value.args, value.keywords]
            case dict():
                return list(value.items())
            case list() | tuple():
                return list(value)
            case set() | frozenset():
                return sorted(value, key=repr)
        return self.get_instance_parts(value)

    def get_instance_parts(self, value: Any) -> list[Any]:
        path = get_defining_file(type(value))
        if hasattr(value, "__dict__") and not (path and is_installed(path)):
            return [type(value), vars(value)]
        if hasattr(value, "__array__") and (array := np.asarray(value)).dtype != object:
            return [str(array.dtype), array.shape, hashlib.sha256(array.tobytes()).digest()]
        return [hashlib.sha256(cloudpickle.dumps(value)).digest()]


def resolve_lazy_import(value: Any) -> Any:
    return value.resolve() if isinstance(value, LazyImportType) else value


def list_names(code: CodeType) -> set[str]:
    nested = (list_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*nested)
