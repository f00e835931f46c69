"""One `--data` argument: a folder, and the name under which the recipe says how to use it."""

import re
from dataclasses import dataclass
from pathlib import Path

from darcnn_ros.errors import InputError
from darcnn_training.recipes.schema import DataRecipe, SourceRecipe

CITYSCAPES = "cityscapes"  # Its layout tells this name, so it need not be given.


@dataclass(frozen=True)
class Source:
    name: str  # Empty if none was given.
    path: Path

    @classmethod
    def parse(cls, argument: Path) -> "Source":
        """`NAME=DIR`, or a plain path."""
        named = re.fullmatch(r"([\w-]+)=(.+)", str(argument))
        if named and not argument.exists():
            return cls(named[1], Path(named[2]).expanduser())
        return cls("", argument)

    @property
    def argument(self) -> Path:
        """The same from any working folder."""
        return Path(f"{self.name}={self.path.resolve()}") if self.name else self.path.resolve()

    def recipe(self, data: DataRecipe) -> SourceRecipe:
        if self.name and self.name not in data.sources:
            known = ", ".join(data.sources) or "none"
            raise InputError(
                f"{self.name}={self.path}: the recipe has no source of that name (it has {known}); "
                f"add one, as with data.sources.{self.name}.share=0.5"
            )
        name = self.name or (CITYSCAPES if (self.path / "leftImg8bit").is_dir() else "")
        return data.sources.get(name, SourceRecipe())

    def __str__(self) -> str:
        return self.name or str(self.path)
