"""Reads a crate's modules, and which of them use which. It relies on the layout that rustfmt gives."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

Name = tuple[str, ...]

COMMENT_OR_LITERAL = re.compile(r"""//[^\n]*|\br(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL)
ONLY_FOR_TESTS = re.compile(r"^( *)#\[cfg\(test\)\]\n(?: *#.*\n)*(?:.*;\n|(?s:.*?)\n\1\}\n)", re.MULTILINE)
IMPORT = re.compile(r"\buse ([^;]+);")
CHILD = re.compile(r"^(?:pub\S* )?mod (\w+);", re.MULTILINE)
ITEM = re.compile(r"^(?:pub\S* )?(?:async |const )?(?:struct|enum|trait|type|fn|const|static) (\w+)", re.MULTILINE)
PATH = re.compile(r"(?<![\w:.])\w+(?:::\w+)*")


@dataclass
class Module:
    file: Path
    # Without comments, literals, imports, declarations of modules, and tests.
    code: str
    # By the name that each gets here.
    imports: dict[str, Name]
    globs: list[Name]


def expand(tree: str) -> Iterator[str]:
    """Each path of an import such as `a::{b, c::{d, e}}`."""
    if group := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        members = ",".join(group[1] + member.strip() for member in group[2].split(",") if member.strip())
        yield from expand(tree[: group.start()] + members + tree[group.end() :])
    else:
        yield from (path.strip().replace("::self", "") for path in tree.split(","))


class Crate:
    def __init__(self, root: Path) -> None:
        """`root` is a lib.rs or a main.rs."""
        self.modules: dict[Name, Module] = {}
        self._read((), root, root.parent)

    def _read(self, name: Name, file: Path, folder: Path) -> None:
        code = ONLY_FOR_TESTS.sub("", COMMENT_OR_LITERAL.sub("", file.read_text()))
        module = self.modules[name] = Module(file, CHILD.sub("", IMPORT.sub("", code)), {}, [])
        for imported in (path for tree in IMPORT.findall(code) for path in expand(tree)):
            text, _, alias = imported.partition(" as ")
            path = tuple(text.split("::"))
            if path[-1] == "*":
                module.globs.append(path[:-1])
            else:
                module.imports[alias or path[-1]] = path
        for child in CHILD.findall(code):
            plain = folder / f"{child}.rs"
            self._read((*name, child), plain if plain.exists() else folder / child / "mod.rs", folder / child)

    def owner(self, at: Name, path: Name, depth: int = 0) -> Name | None:
        """The module that defines what a path means in the module `at`, through any re-exports."""
        if not path:
            return at
        first, rest, module = path[0], path[1:], self.modules[at]
        named = {"crate": (), "self": at, "super": at[:-1]}.get(first, (*at, first))
        if named in self.modules and (rest or first not in ITEM.findall(module.code)):
            return self.owner(named, rest, depth)
        if first in ITEM.findall(module.code):
            return at
        # Globs can import each other.
        if depth > 4:
            return None
        imported = [module.imports[first]] if first in module.imports else [(*glob, first) for glob in module.globs]
        owners = (self.owner(at, (*start, *rest), depth + 1) for start in imported)
        return next((owner for owner in owners if owner is not None), None)

    def used_by(self, name: Name) -> set[Name]:
        module = self.modules[name]
        paths = {tuple(path.split("::")) for path in PATH.findall(module.code)}
        # A lone word is a variable, unless it is an item that was imported.
        items = (path for path in paths if len(path) > 1 or path[0] in module.imports or path[0][0].isupper())
        owners = ((self.owner(name, path), path) for path in items)
        return {owner for owner, path in owners if owner is not None and owner != name and owner[-1:] != path}
