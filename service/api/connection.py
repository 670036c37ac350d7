"""One client's connection: uvicorn's own, with a least rate and with upgrades declined."""

import asyncio
import socket
from contextlib import suppress
from typing import Any, ClassVar

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_TICK_SECONDS = 1.0
# The kernel holds no more of a reply than this unsent, so that a slow reader shows at once.
_UNSENT_BYTES = 1 << 18


class Connection(HttpToolsProtocol):
    """A client has `timeout` seconds in hand. Waiting for it spends them, and its bytes earn them
    back at `min_rate`. One that runs out is cut off, which stops its request and frees its memory.
    """

    # uvicorn makes the instances, so the worker sets these on the class.
    timeout: ClassVar[float]
    min_rate: ClassVar[float]

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.parser = parser = _Parser(self)
        parser.protocol = self
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
        self._in_hand, self._moved, self._unsent, self._is_receiving = self.timeout, 0, 0, True
        self._idle_seconds, self._timer = 0.0, self.loop.call_later(_TICK_SECONDS, self._tick)
        with suppress(OSError, AttributeError):
            option = socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT
            transport.get_extra_info("socket").setsockopt(*option, _UNSENT_BYTES)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._moved += len(data)
        super().data_received(data)

    def pause_writing(self) -> None:
        self._unsent = self.transport.get_write_buffer_size()
        super().pause_writing()

    def resume_writing(self) -> None:
        self._count_sent()
        super().resume_writing()

    def on_message_begin(self) -> None:
        self._is_receiving, self._idle_seconds = True, 0.0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            self._is_receiving = False
            super().on_message_complete()

    def on_response_complete(self) -> None:
        """`_tick` closes an idle connection, which spares each request a timer."""
        self._idle_seconds = 0.0
        if self.pipeline:
            super().on_response_complete()
        else:
            self.flow.resume_reading()

    def _count_sent(self) -> None:
        unsent = self.transport.get_write_buffer_size()
        self._moved, self._unsent = self._moved + max(0, self._unsent - unsent), unsent

    def _tick(self) -> None:
        self._count_sent()
        is_waiting = self._unsent or (self._is_receiving and not self.flow.read_paused)
        earned = self._moved / self.min_rate - _TICK_SECONDS if is_waiting else self.timeout
        self._in_hand, self._moved = min(self.timeout, self._in_hand + earned), 0
        if not is_waiting and self.cycle is not None and self.cycle.response_complete:
            self._idle_seconds += _TICK_SECONDS
        if self._idle_seconds > self.timeout_keep_alive:
            self.transport.close()
        elif self._in_hand < 0:
            self.transport.abort()
        else:
            self._timer = self.loop.call_later(_TICK_SECONDS, self._tick)


class _Parser(httptools.HttpRequestParser):
    """httptools stops at `Upgrade: h2c` and drops the body. This reads on, as HTTP/1.1."""

    protocol: Connection

    def feed_data(self, data: Any) -> None:
        while True:
            try:
                return super().feed_data(data)
            except httptools.HttpParserUpgrade as upgrade:
                method, protocol = self.get_method(), self.protocol
                if method == b"CONNECT":
                    raise httptools.HttpParserError from None
                lines = [
                    b"%b %b HTTP/%b" % (method, protocol.url, self.get_http_version().encode())
                ]
                lines += [
                    b"%b: %b" % header for header in protocol.headers if header[0] != b"upgrade"
                ]
                data = b"\r\n".join([*lines, b"", data[upgrade.args[0] :]])
