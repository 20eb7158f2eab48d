"""No import cycle between the files of a crate.

Runs under pytest, or alone: `python3 .ci/checks/test_imports.py [PATH_PREFIX...]`.

A file depends on the file that defines each item that it imports or names by a path. Paths are resolved through
re-exports and globs, and a re-export is no dependency unless the file also uses the item.
Method calls are not resolved.
"""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOKEN = re.compile(
    r"""
    //[^\n]* | /\*.*?\*/                                          # comments
    | b?r(?P<hashes>\#*)".*?"(?P=hashes) | "(?:\\.|[^"\\])*"      # strings
    | '(?:\\.[^']*|[^'\\])' | '\w+                                # characters and lifetimes
    | (?P<code>::|\.\.|\w+|\S)
    """,
    re.DOTALL | re.VERBOSE,
)
ITEM_KEYWORDS = {"const", "enum", "fn", "static", "struct", "trait", "type", "union"}

RustPath = tuple[str, ...]
# For each file, the files that it depends on, each with one path that causes the dependency.
Graph = dict[Path, dict[Path, str]]


@dataclass(eq=False)
class Module:
    file: Path
    child_directory: Path
    parent: "Module | None" = None
    # A name has several modules if they are under different `cfg` attributes.
    children: dict[str, list["Module"]] = field(default_factory=dict)
    item_files: dict[str, Path] = field(default_factory=dict)
    imports: list[tuple[str, RustPath]] = field(default_factory=list)
    used_paths: set[RustPath] = field(default_factory=set)

    def get_root(self) -> "Module":
        return self.parent.get_root() if self.parent else self

    def iter_modules(self) -> Iterator["Module"]:
        yield self
        for variants in self.children.values():
            for child in variants:
                yield from child.iter_modules()


def read_tokens(file: Path) -> list[str]:
    """The tokens without comments and literals, between empty sentinels."""
    tokens = [match["code"] for match in TOKEN.finditer(file.read_text()) if match["code"]]
    return ["", *tokens, "", ""]


def expand_use_tree(tokens: list[str]) -> Iterator[tuple[str, RustPath]]:
    """The local name (`*` for a glob) and the full path of each leaf of a `use` tree that ends with `;`."""
    prefixes: list[RustPath] = [()]
    words: list[str] = []
    for token in tokens:
        if token == "{":
            prefixes.append((*prefixes[-1], *words))
            words = []
        elif token in ",};":
            if words:
                alias = words[-1] if "as" in words else None
                path = (*prefixes[-1], *(words[:-2] if alias else words))
                path = path[:-1] if path[-1] in ("self", "*") else path
                yield alias or ("*" if words[-1] == "*" else path[-1]), path
            words = []
            if token == "}":
                prefixes.pop()
        elif token not in ("::", "$"):
            words.append(token)


def parse_child(parent: Module, tokens: list[str], index: int) -> int:
    """Parses the module whose `mod` is at `index`, and returns the index after it."""
    name = tokens[index + 1]
    child = Module(parent.file, parent.child_directory / name, parent)
    parent.children.setdefault(name, []).append(child)
    if tokens[index + 2] == "{":
        return parse_module(child, tokens, index + 3)
    flat_file = parent.child_directory / f"{name}.rs"
    child.file = flat_file if flat_file.exists() else child.child_directory / "mod.rs"
    parse_module(child, read_tokens(child.file), 1)
    return index + 3


def parse_module(module: Module, tokens: list[str], index: int) -> int:
    """Parses from `index` to the module's closing brace or the end of the file, and returns the index after it."""
    depth, is_macro_exported = 0, False
    while (token := tokens[index]) and depth >= 0:
        previous, following = tokens[index - 1], tokens[index + 1]
        if token == "mod":
            index = parse_child(module, tokens, index)
            continue
        if token == "use" and following != "<":
            end = tokens.index(";", index) + 1
            for name, path in expand_use_tree(tokens[index + 1 : end]):
                module.imports.append((name, path))
                if previous not in ("pub", ")"):
                    module.used_paths.add(path)
            index = end
            continue
        if token in "{}":
            depth += 1 if token == "{" else -1
        elif token == "macro_export":
            is_macro_exported = True
        elif token == "macro_rules":
            owner = module.get_root() if is_macro_exported else module
            owner.item_files[tokens[index + 2]] = module.file
            is_macro_exported = False
        elif token in ITEM_KEYWORDS and depth == 0:
            module.item_files[following] = module.file
        elif token.isidentifier() and previous not in (".", "::") and following != ":":
            start = index
            while tokens[index + 1] == "::" and tokens[index + 2].isidentifier():
                index += 2
            module.used_paths.add(tuple(tokens[start : index + 1 : 2]))
        index += 1
    return index


Lookups = frozenset[tuple[Module, str]]


def resolve_name(module: Module, name: str, pending: Lookups) -> Iterator[Module | Path]:
    """The modules, and the files of the items, that `name` refers to in `module`. Other crates' items are omitted."""
    if name in ("crate", "self", "super"):
        yield {"crate": module.get_root(), "self": module, "super": module.parent or module}[name]
        return
    yield from module.children.get(name, [])
    if name in module.item_files:
        yield module.item_files[name]
    if (module, name) in pending:
        return
    pending |= {(module, name)}
    paths = [path for local_name, path in module.imports if local_name == name]
    if not paths and name not in module.item_files and name not in module.children:
        paths = [(*path, name) for local_name, path in module.imports if local_name == "*"]
    for path in paths:
        yield from resolve_path(module, path, pending)


def resolve_path(module: Module, path: RustPath, pending: Lookups = frozenset()) -> Iterator[Module | Path]:
    targets = list(resolve_name(module, path[0], pending))
    modules = [target for target in targets if isinstance(target, Module)]
    if len(path) == 1 or not modules:
        yield from targets
        return
    for inner_module in modules:
        yield from resolve_path(inner_module, path[1:], pending)


def build_graph(root_file: Path) -> Graph:
    root = Module(root_file, root_file.parent)
    parse_module(root, read_tokens(root_file), 1)
    graph: Graph = {module.file: {} for module in root.iter_modules()}
    for module in root.iter_modules():
        for path in sorted(module.used_paths):
            for target in resolve_path(module, path):
                if isinstance(target, Path) and target != module.file:
                    graph[module.file].setdefault(target, "::".join(path))
    return graph


def find_reachable(graph: Graph, start: Path) -> set[Path]:
    reached, stack = set(), [start]
    while stack:
        for file in graph[stack.pop()]:
            if file not in reached:
                reached.add(file)
                stack.append(file)
    return reached


def describe_cycles(root_file: Path, base: Path) -> list[str]:
    """A line for each dependency that lies on a cycle, with files relative to `base`."""
    graph = build_graph(root_file)
    reachable = {file: find_reachable(graph, file) for file in graph}
    return sorted(
        f"{file.relative_to(base)} -> {target.relative_to(base)} ({path})"
        for file, targets in graph.items()
        for target, path in targets.items()
        if file in reachable[target]
    )


def list_crate_roots() -> list[Path]:
    """The root file of every library, binary, test and example."""
    command = ["cargo", "metadata", "--no-deps", "--offline", "--format-version", "1"]
    metadata = json.loads(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout)
    return [Path(target["src_path"]).resolve() for package in metadata["packages"] for target in package["targets"]]


def describe_workspace_cycles() -> list[str]:
    return [line for root_file in list_crate_roots() for line in describe_cycles(root_file, ROOT)]


def describe_example_cycles(directory: Path, sources: dict[str, str]) -> list[str]:
    for name, source in sources.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(source)
    return describe_cycles(directory / "lib.rs", directory)


def test_the_workspace_has_no_import_cycle() -> None:
    lines = describe_workspace_cycles()
    assert not lines, "\n".join(lines)


def test_every_source_file_is_parsed() -> None:
    parsed = {file for root_file in list_crate_roots() for file in build_graph(root_file)}
    expected = set(ROOT.glob("crates/*/src/**/*.rs"))
    assert expected and not expected - parsed


def test_a_cycle_is_found_through_re_exports_aliases_globs_and_macros(tmp_path: Path) -> None:
    sources = {
        "lib.rs": "mod a; mod b; #[cfg(x)] mod d; #[cfg(not(x))] mod d {} pub use a::A; pub use b::*;",
        "a.rs": "use crate::{C as Alias}; pub struct A(Alias);",
        "b/mod.rs": "mod c; pub(crate) use c::C;",
        "b/c.rs": "pub struct C; fn run<'a>() { let _ = '\"'; crate::check!(); }",
        "d.rs": "#[macro_export] macro_rules! check { () => { $crate::A::new() } }",
    }
    assert describe_example_cycles(tmp_path, sources) == [
        "a.rs -> b/c.rs (Alias)",
        "b/c.rs -> d.rs (crate::check)",
        "d.rs -> a.rs (crate::A::new)",
    ]


def test_a_re_export_is_a_dependency_only_if_the_parent_uses_it(tmp_path: Path) -> None:
    child = "use super::LIMIT; pub struct Child;"
    parent = 'mod child; pub use child::Child; const LIMIT: &str = "Child"; // Child\n'
    assert describe_example_cycles(tmp_path, {"lib.rs": parent, "child.rs": child}) == []
    assert describe_example_cycles(tmp_path, {"lib.rs": parent + "fn create() -> Child { Child }"}) == [
        "child.rs -> lib.rs (super::LIMIT)",
        "lib.rs -> child.rs (Child)",
    ]


if __name__ == "__main__":
    cycle_lines = [line for line in describe_workspace_cycles() if line.startswith(tuple(sys.argv[1:]) or "")]
    print("\n".join(cycle_lines) or "No import cycle.")
    sys.exit(bool(cycle_lines))
