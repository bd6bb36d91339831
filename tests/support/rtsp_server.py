"""GStreamer's RTSP server on loopback. Debian's own Python runs it: rtsp_server.py PORT PASSWORD_FILE."""

import sys
from pathlib import Path

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstRtspServer  # noqa: E402

# These bars have a corner of noise, so no two frames are the same.
SOURCE = "videotestsrc is-live=true pattern={} ! video/x-raw,format=I420,width={},height={},framerate=25/1"
H264 = "x264enc tune=zerolatency speed-preset=ultrafast key-int-max=10 ! rtph264pay name=pay0"
PATHS = {
    "/bars": f"{SOURCE.format('smpte', 640, 360)} ! {H264}",
    "/checkers": f"{SOURCE.format('checkers-8', 640, 360)} ! {H264}",
    "/jpeg": f"{SOURCE.format('smpte', 640, 360)} ! jpegenc ! rtpjpegpay name=pay0",
}

Gst.init(None)
server, auth, token = GstRtspServer.RTSPServer(), GstRtspServer.RTSPAuth(), GstRtspServer.RTSPToken()
server.set_address("127.0.0.1")
server.set_service(sys.argv[1])
token.set_string("media.factory.role", "viewer")
auth.add_basic(GstRtspServer.RTSPAuth.make_basic("admin", Path(sys.argv[2]).read_text()), token)
server.set_auth(auth)
for path, pipeline in PATHS.items():
    factory, permissions = GstRtspServer.RTSPMediaFactory(), GstRtspServer.RTSPPermissions()
    factory.set_launch(f"( {pipeline} )")
    for permission in ("media.factory.access", "media.factory.construct"):
        permissions.add_permission_for_role("viewer", permission, True)
    factory.set_permissions(permissions)
    server.get_mount_points().add_factory(path, factory)
server.attach(None)
GLib.MainLoop().run()
