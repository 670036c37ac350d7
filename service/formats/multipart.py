"""Multipart forms, and the name of the file that one holds."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from email.message import Message
from functools import partial
from pathlib import PureWindowsPath
from typing import BinaryIO

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from service.errors import InvalidError, UnreadableError

_MAX_FIELDS, _MAX_FIELD_BYTES = 200_000, 32 << 20


def file_name_of(disposition: bytes) -> str | None:
    """From a Content-Disposition header, without the folders that some clients send."""
    message = Message()
    message["content-disposition"] = disposition[:4096].decode(errors="replace")
    name = PureWindowsPath(message.get_filename() or "").name
    return "".join(filter(str.isprintable, name))[:255] or None


@dataclass
class Form:
    """Reads a multipart body: the part named `file` goes to `sink`, and the others are fields."""

    sink: BinaryIO
    fields: list[tuple[str, str]] = field(default_factory=list)
    has_file: bool = False
    file_type: str = ""
    file_name: str | None = None
    _part_type: str = ""
    _header: bytearray = field(default_factory=bytearray)
    _value: bytearray = field(default_factory=bytearray)
    _name: str = ""
    _field_bytes: int = 0
    _ended: bool = False

    def read(self, content_type: str, body: Iterable[bytes]) -> "Form":
        boundary = parse_options_header(content_type)[1].get(b"boundary", b"")
        try:
            parser = MultipartParser(
                boundary,
                {
                    "on_header_field": self._on_header,
                    "on_header_value": self._on_header,
                    "on_header_end": self._on_header_end,
                    "on_part_data": self._on_data,
                    "on_part_end": self._on_part_end,
                    "on_end": partial(setattr, self, "_ended", True),
                },
            )
            for block in body:
                parser.write(block)
        except FormParserError:
            self._ended = False
        if not self._ended:
            raise UnreadableError("unreadable_file", "The multipart body is damaged or cut short.")
        return self

    def _on_header(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _on_header_end(self) -> None:
        if self._header.lower().startswith(b"content-disposition"):
            name = parse_options_header(bytes(self._header))[1].get(b"name", b"")
            self._name = name.decode(errors="replace")
            if self._name == "file" and self.has_file:
                raise InvalidError("invalid_body", "Send one part named `file`, not several.")
            if self._name == "file":
                self.has_file, self.file_name = True, file_name_of(bytes(self._header))
        elif self._header.lower().startswith(b"content-type"):
            self._part_type = self._header.decode("latin-1")
        self._header.clear()

    def _on_data(self, data: bytes, start: int, end: int) -> None:
        if self._name == "file":
            self.sink.write(memoryview(data)[start:end])
            return
        self._value += data[start:end]
        self._field_bytes += end - start
        if self._field_bytes > _MAX_FIELD_BYTES:
            raise InvalidError(
                "invalid_body", "The form's fields are too long. Name the table's part `file`."
            )

    def _on_part_end(self) -> None:
        if self._name == "file":
            self.file_type = self._part_type
        # A browser sends the fields that were left blank too.
        if self._value:
            self.fields.append((self._name, self._value.decode(errors="replace")))
        if len(self.fields) > _MAX_FIELDS:
            raise InvalidError("invalid_body", f"The form has more than {_MAX_FIELDS:,} fields.")
        self._name = self._part_type = ""
        self._value.clear()
