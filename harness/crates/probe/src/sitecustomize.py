"""Makes Python import one side's build of an extension, whatever is installed or lies among the sources.

Python runs a module of this name as it starts. `extension.json` beside it names the extension and its file.
"""

from __future__ import annotations

import json
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location

HERE = os.path.dirname(__file__)


class Finder:
    """Finds the one module."""

    def __init__(self, module: str, library: str) -> None:
        self.module, self.library = module, library

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return spec_from_file_location(name, self.library) if name == self.module else None


with open(os.path.join(HERE, "extension.json"), encoding="utf-8") as file:
    sys.meta_path.insert(0, Finder(*json.load(file)))

# The system or the user may have a module of this name too, which this one hides.
hidden = PathFinder.find_spec(__name__, [folder for folder in sys.path if folder != HERE])
if hidden and hidden.loader:
    hidden.loader.exec_module(module_from_spec(hidden))
