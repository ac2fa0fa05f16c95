"""What a file becomes, what readers are given, and the limits that they work within."""

from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Literal
from urllib.parse import unquote

from depute.core.errors import UsageError
from depute.core.messages import Image

MAX_BYTES = 100_000_000
MAX_UNPACKED = 250_000_000
MAX_NESTING = 3
MAX_IMAGES = 20
MAX_SCANS = 50

Ocr = bool | Literal["pictures"] | None

LOCKED = "it is password-protected; save a copy without the password"


@dataclass(frozen=True, slots=True)
class Document:
    """A file as an agent sees it: Markdown, and pictures for a model that can see.

    Attributes:
        title: Its title or first heading; may be empty.
        text: Its content, as Markdown.
        images: Its pictures.
    """

    title: str
    text: str
    images: tuple[Image, ...] = ()


class Unreadable(UsageError):
    """A file cannot be turned into text.

    Attributes:
        reason: The cause and, if there is one, the fix.
        lasting: Whether the cause lies in the file, so that trying again is of no use.
    """

    def __init__(self, name: str, reason: str, lasting: bool = True) -> None:
        super().__init__(name, reason, lasting)
        self.name = name
        self.reason = reason
        self.lasting = lasting

    def __str__(self) -> str:
        return " ".join(f"cannot read {self.name}: {self.reason}".splitlines())


@dataclass(slots=True)
class Room:
    """The bytes left to unpack and the scanned pages left to read, for a file and all it holds."""

    left: int = MAX_UNPACKED
    scans: int = MAX_SCANS


@dataclass(frozen=True, slots=True)
class File:
    """What a reader is given. `name` is a path or an address; `convert` explains the options."""

    data: bytes = field(repr=False)
    name: str
    media_type: str = ""
    base_url: str = ""
    main: bool = False
    colours: bool = False
    depth: int = 0
    room: Room = field(default_factory=Room)
    ocr: Ocr = None

    @property
    def path(self) -> PurePosixPath:
        if "://" in self.name:
            return PurePosixPath(unquote(self.name.partition("#")[0].partition("?")[0]))
        return PurePosixPath(self.name.replace("\\", "/"))

    def inner(self, data: bytes, name: str, media_type: str = "") -> "File":
        """A file that this one holds."""
        return replace(
            self, data=data, name=name, media_type=media_type, base_url="", depth=self.depth + 1
        )
