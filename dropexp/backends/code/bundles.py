"""User code in a form that any worker can execute, without a shared file system."""

import pickle
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, Self

lazy import cloudpickle

from dropexp.backends.code.sources import Modules, collect_modules, is_installed, locate_entry
from dropexp.core.errors import InputError
lazy from dropexp.backends.code.fingerprints import Fingerprinter, get_defining_file

_import_lock = threading.RLock()  # sys.modules and sys.meta_path belong to all threads


class MemoryImporter(MetaPathFinder, Loader):
    """Imports the source that was hashed, even if its file has changed or is elsewhere."""

    def __init__(self, modules: Modules) -> None:
        self.modules = {name: m for name, m in modules.items() if not is_installed(m.path)}

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not (module := self.modules.get(fullname)):
            return None
        spec = ModuleSpec(fullname, self, origin=str(module.path))
        spec.has_location = True
        if module.is_package:
            directory = module.path.parent if module.path.suffix else module.path
            spec.submodule_search_locations = [str(directory)]
        return spec

    def get_source(self, fullname: str) -> str:
        return self.modules[fullname].source

    def exec_module(self, module: ModuleType) -> None:
        path, source = self.modules[module.__name__]
        exec(compile(source, path, "exec"), vars(module))

    def install(self) -> dict[str, ModuleType]:
        """Return the modules of the same names that this replaces."""
        sys.meta_path.insert(0, self)
        return {name: sys.modules.pop(name) for name in self.modules if name in sys.modules}


@dataclass(frozen=True)
class Bundle:
    """A module, one of its attributes, or an object that is pickled by value."""

    modules: Modules
    attribute: str = ""
    pickled: bytes = b""
    object_digest: str = ""

    @classmethod
    def from_reference(cls, reference: str, attribute: str, directory: Path) -> Self:
        return cls(collect_modules(locate_entry(reference, directory), [directory]), attribute)

    @classmethod
    def from_object(cls, value: Any) -> Self:
        if (path := get_defining_file(value)) and path.suffix == ".py":
            return cls(collect_modules(path), value.__qualname__)
        try:
            pickled, fingerprinter = cloudpickle.dumps(value), Fingerprinter()
            digest = fingerprinter.compute_digest(value)
        except (TypeError, RuntimeError, pickle.PicklingError) as error:
            raise InputError(
                f"it cannot be sent to a worker ({error}). Create that object inside of it"
            ) from None
        return cls(fingerprinter.modules, pickled=pickled, object_digest=digest)

    def get_sources(self) -> list[str]:
        return [module.source for module in self.modules.values()]

    def load_object(self) -> Any:
        if self.pickled:
            return pickle.loads(self.pickled)
        module = import_module(next(iter(self.modules)))
        if self.attribute and not hasattr(module, self.attribute):
            raise InputError(f"{Path(module.__file__ or '').name} defines no {self.attribute}")
        return getattr(module, self.attribute) if self.attribute else module


def create_importer(bundles: Sequence[Bundle]) -> MemoryImporter:
    return MemoryImporter({name: m for each in bundles for name, m in each.modules.items()})


def load_in_worker(bundles: Sequence[Bundle]) -> list[Any]:
    """The importer stays installed, for imports inside of functions."""
    with _import_lock:
        create_importer(bundles).install()
        return [bundle.load_object() for bundle in bundles]


@contextmanager
def import_temporarily(bundles: Sequence[Bundle]) -> Iterator[None]:
    """Install the importer of `bundles` in this process, and restore sys.modules on exit."""
    with _import_lock:
        replaced = (importer := create_importer(bundles)).install()
        try:
            yield
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            paths = {str(module.path) for module in importer.modules.values()}
            frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in paths]
            if not frames and not isinstance(error, SyntaxError):
                raise
            location = f"{frames[-1].filename}, line {frames[-1].lineno}: " if frames else ""
            hint = ' Put script code under `if __name__ == "__main__":`.' * isinstance(
                error, SystemExit
            )
            raise InputError(f"{location}{type(error).__name__}: {error}.{hint}") from error
        finally:
            sys.meta_path.remove(importer)
            for name in importer.modules:
                sys.modules.pop(name, None)
            sys.modules.update(replaced)
