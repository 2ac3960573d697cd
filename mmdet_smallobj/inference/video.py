"""Reads the frames of a video file with their own times, and writes videos that browsers play."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np

from ..errors import UserError
from .streams import LazyFrame

_USUAL_RATE = 25  # frames a second, for a file that does not say
_TICK = Fraction(1, 90_000)  # seconds: the unit of the times that we write


def _upright_bgr(frame: av.VideoFrame) -> np.ndarray:
    turned = np.rot90(frame.to_ndarray(format="bgr24"), round(frame.rotation / 90))
    return np.ascontiguousarray(turned)


def _frame_period(stream: av.VideoStream) -> float:
    return float(1 / (stream.average_rate or stream.guessed_rate or _USUAL_RATE))


def _pictures_of(container: Any, source: object) -> av.VideoStream:
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
        raise UserError(f"{source} cannot be read as a video: it holds no pictures.")
    return stream


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    # With no protocol allowed, a playlist that poses as a video can open nothing else.
    options = {"protocol_whitelist": "none"}
    try:
        with path.open("rb") as file, av.open(file, options=options) as container:
            yield container
    except av.FFmpegError as error:
        raise UserError(f"{path} cannot be read as a video.") from error
    except OSError as error:
        raise UserError(f"{path} cannot be read as a video: {error.strerror}.") from error


def _stated_seconds(container: Any, stream: av.VideoStream) -> float:
    if container.format.name == "avi":  # FFmpeg shortens its duration to fit a file that is cut
        return stream.frames * _frame_period(stream)
    return (container.duration or 0) / av.time_base


def stated_length(path: Path) -> int:
    """About how many frames there are. It is 0 for a file that cannot be read."""
    with suppress(UserError), _opened(path) as container:
        stream = _pictures_of(container, path)
        return round(_stated_seconds(container, stream) / _frame_period(stream))
    return 0


class _Decoding:
    """A file's frames, past any damage, with what it takes to tell whether they were all there."""

    def __init__(self, container: Any, stream: av.VideoStream) -> None:
        self._container, self._stream = container, stream
        self.damaged = self.cut_off = False
        self._reached = 0.0  # the time at which the last packet of any stream ends

    def __iter__(self) -> Iterator[av.VideoFrame]:
        # Threads that share a frame report its damage. Those that take a frame each do not.
        self._stream.codec_context.thread_type = "SLICE"
        for packet in self._packets():
            try:
                frames = self._stream.decode(packet)
            except av.FFmpegError:
                self.damaged = True
                continue
            for frame in frames:
                self.damaged |= frame.is_corrupt
                yield frame

    def _packets(self) -> Iterator[av.Packet | None]:
        try:
            for packet in self._container.demux():
                if (start := packet.dts if packet.pts is None else packet.pts) is not None:
                    end = float((start + (packet.duration or 0)) * packet.time_base)
                    self._reached = max(self._reached, end)
                if packet.stream is self._stream and packet.size:
                    self.damaged |= packet.is_corrupt
                    yield packet
        except av.FFmpegError as error:
            self.cut_off = error.errno != errno.EIO  # which is how a server's goodbye arrives
        yield None  # which makes the decoder give up the frames that it still holds

    def ends_early(self) -> bool:
        """Whether the file is shorter than it says, by more than rounding."""
        missing = _stated_seconds(self._container, self._stream) - self._reached
        return missing > max(2.5 * _frame_period(self._stream), 0.1)


def read_video(path: Path) -> Iterator[tuple[int, float, np.ndarray]]:
    """Each frame's number from 1, its seconds since the first, and its upright BGR pixels.

    A damaged file gives every frame that can be decoded, and then raises. Frames that were lost
    leave a gap in the numbers.
    """
    with _opened(path) as container:
        for number, time, pixels in decode(container, path, live=False):
            yield number, time, pixels()


def decode(container: Any, source: object, live: bool) -> Iterator[LazyFrame]:
    """Damage is no error in a `live` stream, which is joined midway and may lose packets."""
    stream = _pictures_of(container, source)
    decoding, period = _Decoding(container, stream), _frame_period(stream)
    tick = float(stream.time_base or period)
    count, number, time = 0, 0, -period
    own_time_before = None
    for frame in decoding:
        own_time = None if frame.pts is None else frame.pts * tick
        step = period  # where times are absent, or start again as in joined recordings
        if own_time is not None and own_time_before is not None and own_time > own_time_before:
            step = own_time - own_time_before
        own_time_before = own_time
        count += 1
        number += max(round(step / period), 1) if decoding.damaged else 1
        time += step
        yield number, round(time, 6), partial(_upright_bgr, frame)
    if not count:
        raise UserError(f"{source} cannot be read as a video: no frame of it can be decoded.")
    if decoding.cut_off or decoding.ends_early():
        raise UserError(f"{source} breaks off after {count} frames.")
    if decoding.damaged and not live:
        raise UserError(f"{source} is damaged. The {count} frames that could be read were used.")


class VideoWriter:
    """H.264 in a fragmented MP4, which needs no index in memory and plays however it is ended.

    Every picture is given the first one's size.
    """

    def __init__(self, path: Path) -> None:
        self._file = path.open("wb")
        flags = {"movflags": "frag_keyframe+empty_moov+default_base_moof"}
        self._container = av.open(self._file, "w", "mp4", container_options=flags)
        self._stream: av.VideoStream | None = None
        self._last_tick, self._last_step = -1, 1

    def write(self, picture: np.ndarray, time: float) -> None:
        """Add BGR pixels, to be shown at `time` seconds."""
        height, width = picture.shape[:2]
        even = np.pad(picture, [(0, height % 2), (0, width % 2), (0, 0)])
        stream = self._stream = self._stream or self._add_stream(even)
        size = stream.codec_context.width, stream.codec_context.height
        frame = av.VideoFrame.from_numpy_buffer(even, "bgr24").reformat(
            *size, "yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG"
        )
        tick = max(round(time / _TICK), self._last_tick + 1)
        self._last_tick, self._last_step = tick, tick - self._last_tick
        frame.pts, frame.time_base = tick, _TICK
        self._mux(stream.encode(frame))

    def _mux(self, packets: list[av.Packet]) -> None:
        for packet in packets:
            packet.duration = self._last_step  # which counts only for the last frame
            self._container.mux(packet)

    def _add_stream(self, first: np.ndarray) -> av.VideoStream:
        options = {"preset": "superfast", "crf": "20", "bf": "0", "g": "50"}
        stream = self._container.add_stream("libx264", options=options)
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.height, codec.width = first.shape[:2]
        codec.pix_fmt = "yuv420p"
        stream.time_base = codec.time_base = _TICK
        codec.colorspace = codec.color_primaries = codec.color_trc = 1  # BT.709
        return stream

    def close(self) -> None:
        with self._file, self._container:
            if self._stream:
                self._mux(self._stream.encode(None))
