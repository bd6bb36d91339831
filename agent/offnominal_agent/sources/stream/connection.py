"""One connection to a camera, and why it ended.

FFmpeg's log and PyAV's errors both quote the URL. So the log is off, and a failure is named from a list.
"""

import errno
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
from av import error as errors

from offnominal_agent.config.stream_url import StreamUrl
from offnominal_agent.errors import UserError

_RTSP = {
    # Over UDP, a busy network or box loses parts of frames.
    "rtsp_transport": "tcp",
    "allowed_media_types": "video",
    "tls_verify": "1",
}
_BRIEF_PROBE = {"fpsprobesize": "0", "analyzeduration": "500000"}
_OF_DEVICE = {
    errno.ENOENT: "there is no such device",
    errno.ENODEV: "there is no such device",
    errno.ENXIO: "there is no such device",
    errno.EACCES: "the agent may not open the device. Add its user to the group video",
    errno.EPERM: "the agent may not open the device. Allow it in the unit or the container",
    errno.EBUSY: "another program is using the device",
    errno.ENOTTY: "the device is not a camera",
}
_OF_NETWORK = {
    errno.ECONNREFUSED: "the camera refused the connection",
    errno.EHOSTUNREACH: "there is no route to the camera",
    errno.ENETUNREACH: "there is no route to the camera",
    errno.ECONNRESET: "the camera ended the stream",
    errno.EPIPE: "the camera ended the stream",
}


class StreamLost(UserError):
    """Its text is safe to show."""


class WrongPassword(StreamLost):
    pass


def packets(url: StreamUrl, ca_file: Path | None, patience: float) -> Iterator["av.Packet[Any]"]:
    """Ends only by raising StreamLost, as it does once the camera has been silent for `patience` seconds."""
    av.logging.set_level(None)
    form, options = ("v4l2", {}) if url.is_device else ("rtsp", _RTSP)
    options = options | _BRIEF_PROBE | ({"ca_file": str(ca_file)} if ca_file else {})
    asked_at = time.monotonic()
    cause = "the camera ended the stream"
    try:
        with av.open(url.revealed, format=form, container_options=options, timeout=patience) as container:
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise StreamLost("it holds no video that can be decoded")
            asked_at = time.monotonic()
            for packet in container.demux(video=0):
                # When a wait is cut short, FFmpeg first hands over the old frame that it was holding.
                if time.monotonic() - asked_at >= patience:
                    break
                if packet.size:
                    yield packet
                    asked_at = time.monotonic()
    except errors.HTTPUnauthorizedError:
        raise WrongPassword("wrong password or user name") from None
    except errors.FFmpegError as error:
        cause = _cause(error, url)
    # FFmpeg reports a wait that was cut short as bad data, or as the end.
    if time.monotonic() - asked_at >= patience:
        cause = f"the camera has not answered for {patience:g} s"
    raise StreamLost(cause)


def _cause(error: errors.FFmpegError, url: StreamUrl) -> str:
    if isinstance(error, errors.HTTPNotFoundError):
        return "the camera has no such path"
    if isinstance(error, errors.HTTPForbiddenError):
        return "the camera does not let this user see it"
    if error.errno == errno.EIO and not url.is_device:
        doubt = ", or its certificate is not trusted. Name it in stream_ca_file" if url.is_encrypted else ""
        return f"the camera's host name is not known{doubt or ', or the connection broke'}"
    known = _OF_DEVICE if url.is_device else _OF_NETWORK
    # This text comes from FFmpeg's table of codes.
    return known.get(error.errno or 0) or f"it cannot be read: {error.strerror}"
