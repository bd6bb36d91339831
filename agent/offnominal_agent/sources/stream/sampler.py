"""Takes a whole frame from a stream whenever one is due.

Most video codecs describe a frame by how it differs from the one before. So every packet is decoded, though
few frames are taken, and damage to one frame spoils all up to the next key frame.
"""

import io
import time
import zlib
from typing import Any

import av

_QUALITY = 95
_WAIT_SECONDS = 0.002
"""A packet that took so long to come was not yet there, so the reader is level with the camera."""
_LONGEST_BEHIND = 2.0


class Sampler:
    """For one connection."""

    def __init__(self, roi: tuple[int, int, int, int] | None = None) -> None:
        self.whole_at: float | None = None
        """When it last had a whole frame, by the monotonic clock."""
        self._roi = roi
        self._is_whole = False
        self._last_taken: int | None = None
        """The checksum of the frame last taken, until a key frame follows it."""
        self._level_at: float | None = None

    def feed(self, packet: "av.Packet[Any]", waited: float, is_due: bool) -> av.VideoFrame | None:
        """The newest whole frame, if one `is_due`. `waited` is how long the packet took to come."""
        moment = time.monotonic()
        if self._level_at is None or waited >= _WAIT_SECONDS:
            self._level_at = moment
        # A box that cannot keep up would otherwise score ever older frames as live.
        if packet.is_corrupt or moment - self._level_at > _LONGEST_BEHIND:
            self._is_whole = False
            return None
        assert packet.stream is not None
        decoder = packet.stream.codec_context
        if self._is_whole and not is_due and decoder.codec.intra_only:
            self.whole_at = moment
            return None
        if (frame := self._decoded(packet, decoder)) is None:
            return None
        self.whole_at = moment
        return frame if is_due else None

    def encoded(self, frame: av.VideoFrame) -> bytes | None:
        """As a JPEG of full size. None for a picture that the encoder has merely carried over.

        In a still scene it repeats one exactly until its next key frame, and that is no frozen camera.
        """
        picture = frame.to_image()
        left, top, width, height = self._roi or (0, 0, *picture.size)
        box = (left, top, min(left + width, picture.width), min(top + height, picture.height))
        is_inside = box[0] < box[2] and box[1] < box[3]
        checksum = zlib.crc32((picture.crop(box) if is_inside else picture).tobytes())
        if checksum == self._last_taken:
            return None
        self._last_taken, file = checksum, io.BytesIO()
        picture.save(file, "JPEG", quality=_QUALITY, subsampling="4:4:4")
        return file.getvalue()

    def _decoded(self, packet: "av.Packet[Any]", decoder: av.CodecContext) -> av.VideoFrame | None:
        if not decoder.is_open:
            # With more threads H.264 does not mark damage, and JPEG never does unless it is told to fail.
            decoder.thread_count = 1
            decoder.options = {"err_detect": "explode"} if decoder.codec.intra_only else {}
        try:
            frames: list[av.VideoFrame] = packet.decode()
        except av.FFmpegError:
            frames, self._is_whole = [], False
        for frame in frames:
            self._is_whole = not frame.is_corrupt and (self._is_whole or frame.key_frame)
            self._last_taken = None if frame.key_frame else self._last_taken
        return frames[-1] if frames and self._is_whole else None
