"""Turn a file into Markdown and image parts."""

from depute.documents.attachments import attach
from depute.documents.document import Document, Unreadable
from depute.documents.reading import convert, read

__all__ = ["Document", "Unreadable", "attach", "convert", "read"]
