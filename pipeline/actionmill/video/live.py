"""Decodes a camera, a network stream or a pipe as its frames arrive."""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import av

from actionmill.config.settings import FrameSettings
from actionmill.errors import InputError
from actionmill.video.container import header_facts
from actionmill.video.decode import converter_for
from actionmill.video.timing import TimedFrame, at_most, timed

_SECONDS_TO_CONNECT, _SECONDS_OF_SILENCE = 20, 10
# Without `file`, so that a playlist from the network cannot name files of this machine.
_NETWORK = {
    "protocol_whitelist": "crypto,http,https,rtmp,rtmps,rtp,rtsp,rtsps,srt,tcp,tls,udp",
    "rtsp_transport": "tcp",
}


class Dropped(InputError):
    """The source cannot be opened, or has stopped."""


@dataclass(frozen=True)
class LiveSource:
    address: str  # a camera's number or device, a URL, `-` for standard input, or a named pipe

    def __str__(self) -> str:
        """Without the password, which a camera's address has before the host or in the query."""
        return re.sub(r"(?<=://).*@|\?.*", "", self.address)

    @property
    def is_camera(self) -> bool:
        return bool(re.fullmatch(r"(/dev/video)?\d+", self.address))

    @property
    def may_return(self) -> bool:
        return self.is_camera or "://" in self.address

    def frames(self, caps: FrameSettings) -> Iterator[TimedFrame]:
        """As `frames_to_cache`. Only a pipe or a finite video ends without `Dropped`."""
        try:
            with self._open() as container:
                if not container.streams.video:
                    raise Dropped(f"{self} has no video")
                stream = container.streams.video[0]

                def images() -> Iterator[av.VideoFrame]:
                    for packet in container.demux(stream):
                        with suppress(av.InvalidDataError):  # as before the first key frame
                            yield from stream.decode(packet)

                convert, facts = converter_for(stream, caps), header_facts(container, stream)
                frames = timed(
                    images(),
                    float(stream.time_base or 0),
                    1 / facts.fps,
                    is_live=True,
                    may_jump=True,
                )
                for seconds, image in at_most(caps.max_fps, frames):
                    yield TimedFrame(seconds, convert(image))
        except (av.FFmpegError, OSError) as error:
            raise Dropped(f"{self} cannot be read: {error.strerror}") from None
        if self.may_return and not facts.seconds:
            raise Dropped(f"{self} has stopped")

    def _open(self) -> av.container.InputContainer:
        if self.is_camera:
            number = self.address.removeprefix("/dev/video")
            if sys.platform == "darwin":
                return av.open(number, format="avfoundation", options={"framerate": "30"})
            return av.open(f"/dev/video{number}", format="v4l2")
        quick_start = {"analyzeduration": "1000000"}  # microseconds
        if "://" in self.address:
            timeout = _SECONDS_TO_CONNECT, _SECONDS_OF_SILENCE
            return av.open(self.address, options=_NETWORK | quick_start, timeout=timeout)
        name = "pipe:0" if self.address == "-" else f"file:{self.address}"
        return av.open(name, options={"protocol_whitelist": "file,pipe", **quick_start})
