"""Runs a user's function. Its source and their other modules are read once, so what runs is what was fingerprinted."""

import ast
import importlib.util
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from importlib import metadata
from importlib.machinery import ExtensionFileLoader, ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from octopus_check.core import limits
from octopus_check.core.digests import digest
from octopus_check.core.files import read_text
from octopus_check.metrics.text.watching import PACKAGE, Watch, is_installed

# Modules with no I/O. Any other may read state that raises no `open` event, such as the environment or a folder.
PURE_MODULES = {
    *("__future__", "abc", "bisect", "cmath", "collections", "contextlib", "copy", "csv", "dataclasses", "decimal"),
    *("difflib", "enum", "fractions", "functools", "hashlib", "heapq", "html", "itertools", "json", "math", "numbers"),
    *("operator", "re", "statistics", "string", "textwrap", "tomllib", "typing", "unicodedata", "zlib"),
}
UNTRACEABLE_NAMES = {"__import__", "__builtins__", "eval", "exec", "input"}


def _imports_and_names(tree: ast.AST) -> tuple[set[str], set[str]]:
    """The top-level modules that some code imports anywhere, and the names that it uses."""
    imports, names = set(), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            imports.add(node.module)
        elif isinstance(node, ast.Name):
            names.add(node.id)
    return {module.partition(".")[0] for module in imports}, names


def _is_users(spec: ModuleSpec | None) -> bool:
    if spec is None:
        return False
    places = [spec.origin] if spec.has_location and spec.origin else list(spec.submodule_search_locations or ())
    return bool(places) and not any(is_installed(Path(place)) for place in places)


def _taken_out(package: str) -> dict[str, ModuleType]:
    """Removes a package from `sys.modules`, unless it has compiled code, which cannot be loaded twice."""
    names = [name for name in sys.modules if name.partition(".")[0] == package]
    if any(isinstance(getattr(sys.modules[name], "__loader__", None), ExtensionFileLoader) for name in names):
        return {}
    return {name: sys.modules.pop(name) for name in names}


@cache
def _distributions() -> dict[str, list[str]]:
    return dict(metadata.packages_distributions())


def _with_prompt(function: Callable[..., object]) -> Callable[[str, object], object]:
    """A function gets the prompt only if it requires a second argument. One with a default has its own use."""
    try:
        parameters = list(inspect.signature(function).parameters.values())[1:]
    except ValueError:  # some compiled functions have no signature
        parameters = []
    for each in parameters:
        if each.default is each.empty and each.kind is each.KEYWORD_ONLY:
            return lambda text, prompt: function(text, **{each.name: prompt})
        if each.default is each.empty and each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
            return function
    return lambda text, _prompt: function(text)


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, function: "Function") -> None:
        super().__init__(name, path)
        self.function = function

    def get_code(self, fullname: str) -> CodeType:
        """Compiles the source, since cached bytecode may be out of date."""
        path = Path(self.path).absolute()
        return self.function.compiled(self.function.watch.read_module(path), path)


class Function:
    """A user's function for one run. It imports their modules afresh, so that the next run sees any edit."""

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name
        self.watch = Watch(path.parent)
        self._imports: set[str] = set()
        self._found: set[str] = set()  # the user's top-level modules and packages
        self._modules: dict[str, ModuleType] = {}  # those, as this function imported them
        self._displaced: dict[str, ModuleType] = {}  # the same, as the rest of the process has them

    @cached_property
    def source(self) -> str:
        return read_text(self.path, limits.YAML_BYTES)

    @cached_property
    def is_self_contained(self) -> bool:
        """Whether it imports only pure modules and opens no file. This is decided from the source, with nothing run."""
        try:
            imports, names = _imports_and_names(ast.parse(self.source))
        except (SyntaxError, RecursionError, MemoryError):
            return False
        return imports <= PURE_MODULES and not names & {"open", *UNTRACEABLE_NAMES}

    def apply(self, texts: Sequence[str], prompts: Sequence[object]) -> list[object]:
        with self._own_modules(), self.watch.active():
            call = _with_prompt(self._callable)
            values = [call(text, prompt) for text, prompt in zip(texts, prompts, strict=True)]
        self._note_packages()
        return values

    @cached_property
    def _callable(self) -> Callable[..., object]:
        spec = importlib.util.spec_from_file_location(f"octopus_metric_{digest(str(self.path))}", self.path)
        assert spec is not None
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        exec(self.compiled(self.source, self.path), vars(module))
        found: Callable[..., object] = getattr(module, self.name)
        return found

    def compiled(self, source: str | bytes, path: Path) -> CodeType:
        tree = ast.parse(source, path)
        imports, names = _imports_and_names(tree)
        if names & UNTRACEABLE_NAMES:
            self.watch.complete = False
        self._displace(imports - self._imports)
        self._imports |= imports
        return compile(tree, path, "exec")

    def _displace(self, packages: set[str]) -> None:
        """Set aside the process's copies of the user's packages, which may be older than their files."""
        for package in packages - {"__main__"}:
            spec = getattr(sys.modules.get(package), "__spec__", None)
            if _is_users(spec) and not isinstance(getattr(spec, "loader", None), _Loader):
                self._displaced |= _taken_out(package)

    @contextmanager
    def _own_modules(self) -> Iterator[None]:
        self._displace(self._imports)
        sys.modules.update(self._modules)
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            self._modules = {name: each for package in self._found for name, each in _taken_out(package).items()}
            sys.modules.update(self._displaced)
            self._displaced = {}

    def find_spec(self, name: str, path: Any, target: ModuleType | None = None) -> ModuleSpec | None:
        """As one of `sys.meta_path`, it takes over the loading of the user's modules."""
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec is None or not _is_users(spec):
            return spec
        if type(spec.loader) is SourceFileLoader and spec.origin:
            spec.loader = _Loader(name, spec.origin, self)
        elif spec.has_location:  # compiled code
            self.watch.complete = False
        if "." not in name:
            self._found.add(name)
        return spec

    def _note_packages(self) -> None:
        for module in self._imports - PURE_MODULES - self._found:
            self.watch.complete = False
            if module not in sys.stdlib_module_names:
                for package in _distributions().get(module, ()):
                    self.watch.note(PACKAGE + package, self.watch.present_version(PACKAGE + package))
