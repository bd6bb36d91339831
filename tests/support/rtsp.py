"""An IP camera on loopback: GStreamer's real RTSP server, behind a password."""

import subprocess
from pathlib import Path

from tests.support.needs import lacking
from tests.support.services import Server

PASSWORD = "s3cr@t%w/rd#?"
_PYTHON = "/usr/bin/python3"
_PACKAGES = (
    "python3-gi gir1.2-gst-rtsp-server-1.0"
    " gstreamer1.0-plugins-base gstreamer1.0-plugins-good gstreamer1.0-plugins-ugly"
)
_PROBE = """
import gi
gi.require_version("GstRtspServer", "1.0")
from gi.repository import GstRtspServer, Gst
Gst.init(None)
assert all(map(Gst.ElementFactory.find, ["videotestsrc", "rtph264pay", "x264enc"]))
"""


class RtspCamera(Server):
    def __init__(self, folder):
        super().__init__(folder)
        if (
            not Path(_PYTHON).exists()
            or subprocess.run([_PYTHON, "-c", _PROBE], capture_output=True).returncode
        ):
            lacking(f"GStreamer's RTSP server: apt-get install {_PACKAGES}")
        (self.folder / "password").write_text(PASSWORD)

    def launch(self):
        script = Path(__file__).with_name("rtsp_server.py")
        return subprocess.Popen([_PYTHON, "-I", script, str(self.port), self.folder / "password"])

    def stream(self, path="bars", password=PASSWORD):
        return f"rtsp://admin:{password}@127.0.0.1:{self.port}/{path}"
