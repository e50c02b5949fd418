"""User code in a form that any worker can execute, without a shared file system."""

import inspect
import multiprocessing
import pickle
import sys
import tempfile
import textwrap
import threading
import traceback
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, Self

lazy import cloudpickle

from dropexp.backends.code.digests import CodeVersion, compute_digest, compute_syntax_digest
from dropexp.backends.code.sources import (
    Modules,
    collect_modules,
    is_installed,
    iterate_imports,
    locate_entry,
)
from dropexp.core.errors import InputError
lazy from dropexp.backends.code.fingerprints import Fingerprinter, get_defining_file

_import_lock = threading.RLock()  # sys.modules and sys.meta_path belong to all threads


class MemoryImporter(MetaPathFinder, Loader):
    """Imports the source that was hashed, even if its file has changed or is elsewhere."""

    def __init__(self, bundles: Sequence[Bundle]) -> None:
        modules = {name: m for each in bundles for name, m in each.modules.items()}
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
        sys.audit("dropexp.import", str(path))  # for the tracer, as no file is opened
        exec(compile(source, path, "exec"), vars(module))

    def register_finder(self) -> dict[str, ModuleType]:
        """Make the modules and their siblings importable. Return those that they replace."""
        roots = (
            module.path.parents[name.count(".") + (module.path.name == "__init__.py")]
            for name, module in self.modules.items()
        )
        sys.path[:0] = map(str, dict.fromkeys(roots))
        sys.meta_path.insert(0, self)
        return {name: sys.modules.pop(name) for name in self.modules if name in sys.modules}


@dataclass(frozen=True)
class Bundle:
    """A module, one of its attributes, or an object that is pickled by value."""

    modules: Modules
    attribute: str = ""
    pickled: bytes = b""
    object_digest: str = ""
    object_source: str = ""  # for readers only
    library_names: Collection[str] = ()  # of the modules that the object refers to
    directory: Path = Path()  # of the study's file

    @classmethod
    def from_reference(cls, reference: str, attribute: str, directory: Path) -> Self:
        modules = collect_modules(locate_entry(reference, directory), [directory])
        return cls(modules, attribute, directory=directory.resolve())

    @classmethod
    def from_object(cls, value: Any, directory: Path) -> Self:
        if (path := get_defining_file(value)) and path.suffix == ".py":
            return cls(collect_modules(path), value.__qualname__, directory=directory.resolve())
        try:
            digest = (fingerprinter := Fingerprinter()).compute_digest(value)
            pickled = cloudpickle.dumps(value)
        except (TypeError, RuntimeError, pickle.PicklingError) as error:
            raise InputError(
                f"it cannot be sent to a worker ({error}). Create that object inside of it"
            ) from None
        source = ""
        with suppress(OSError, TypeError):
            source = textwrap.dedent(inspect.getsource(value))
        return cls(fingerprinter.modules, "", pickled, digest, source, fingerprinter.library_names)

    def get_local_sources(self) -> dict[Path, str]:
        """Return the text that workers execute, by the path of each module outside of libraries."""
        modules = (each for each in self.modules.values() if each.path.suffix == ".py")
        return {each.path: each.source for each in modules if not is_installed(each.path)}

    def get_version(self, name: str) -> CodeVersion:
        """Return the digests of its function or class `name`."""
        if self.pickled:
            return CodeVersion(self.object_digest, self.object_digest)
        entry, local = next(iter(self.modules.values())).path, self.get_local_sources()
        digests = {each.path: compute_syntax_digest(each.source) for each in self.modules.values()}
        # The tracer skips libraries, so the id covers code that is installed.
        installed = sorted(digest for path, digest in digests.items() if is_installed(path))
        content_digest = compute_digest([name, *installed, *sorted(digests[p] for p in local)])
        # A run's inputs do not show that the study now names another file, so the id must.
        if not entry.is_relative_to(self.directory):  # its path is not the same in a clone
            return CodeVersion(content_digest, content_digest)
        id_digest = compute_digest([name, entry.relative_to(self.directory).as_posix(), *installed])
        return CodeVersion(id_digest, compute_digest([id_digest, content_digest]))

    def list_libraries(self) -> list[str]:
        """Return the names that it imports, other than those of its own modules."""
        names = [n for item in self.modules.items() for n in iterate_imports(*item)]
        return [n for n in (*self.library_names, *names) if n.partition(".")[0] not in self.modules]

    def load_object(self) -> Any:
        """Execute the code. Its modules must be importable, as in `import_temporarily`."""
        if self.pickled:
            return pickle.loads(self.pickled)
        module = import_module(next(iter(self.modules)))
        if self.attribute and not hasattr(module, self.attribute):
            raise InputError(f"{Path(module.__file__ or '').name} defines no {self.attribute}")
        return getattr(module, self.attribute) if self.attribute else module


def load_in_worker(bundles: Sequence[Bundle]) -> list[Any]:
    """Import the code in a run's own process, such that its child processes can import it too."""
    importer = MemoryImporter(bundles)
    absent = {name: m for name, m in importer.modules.items() if not m.path.exists()}
    if absent:  # on a cluster without the user's files
        directory = tempfile.mkdtemp()  # within the run's own, which is removed with it
        sys.path.insert(0, directory)
        for name, module in absent.items():
            path = Path(directory, *name.split("."), *["__init__"] * module.is_package)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.with_suffix(".py").write_text(module.source, "utf-8")
    importer.register_finder()
    loaded = [bundle.load_object() for bundle in bundles]
    for value in (each for bundle, each in zip(bundles, loaded, strict=True) if bundle.pickled):
        # A notebook's or script's objects cannot be imported, but a forked child inherits them.
        names = getattr(value, "__globals__", {})
        vars(sys.modules["__main__"]).update({k: names[k] for k in names if k[:2] != "__"})
        if "fork" in multiprocessing.get_all_start_methods():
            multiprocessing.set_start_method("fork", force=True)
    return loaded


@contextmanager
def import_temporarily(bundles: Sequence[Bundle]) -> Iterator[None]:
    """Install the importer of `bundles` in this process, and restore sys.modules on exit."""
    with _import_lock:
        importer, search_path = MemoryImporter(bundles), sys.path.copy()
        replaced = importer.register_finder()
        earlier_names = set(sys.modules)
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
            message = f"{location}{type(error).__name__}: {error}."
            if isinstance(error, SystemExit):
                message += ' Put script code under `if __name__ == "__main__":`.'
            raise InputError(message) from error
        finally:
            sys.meta_path.remove(importer)
            sys.path[:] = search_path
            for name in sys.modules.keys() - earlier_names:
                file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
                if name in importer.modules or (file and not is_installed(Path(file))):
                    del sys.modules[name]
            sys.modules.update(replaced)
