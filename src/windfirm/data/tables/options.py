"""What a user can say about a file, and how messages spell it."""

import shlex
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Options:
    """The options of :func:`windfirm.read_table`, which documents them."""

    text: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    decimal: str | None = None
    date_format: str | None = None
    delimiter: str | None = None
    skip: int | None = None
    header: bool | None = None
    encoding: str = "utf-8"
    command_line: bool = False

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ','; got {self.decimal!r}")
        if self.delimiter is not None and not (
            len(self.delimiter) == 1 and self.delimiter.isascii()
        ):
            raise ValueError(f"delimiter must be one ASCII character; got {self.delimiter!r}")
        if self.skip is not None and self.skip < 0:
            raise ValueError(f"skip must be 0 or more; got {self.skip}")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(f"unknown encoding {self.encoding!r}; try 'cp1252'") from None

    def spell(self, name: str, value: Any) -> str:
        """Write an option as this user would type it."""
        if not self.command_line:
            return f"{name}={[value] if name in ('text', 'missing') else value!r}"
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            return f"--{flag}" if value else f"--no-{flag}"
        return f"--{flag} {shlex.quote(str(value))}"
