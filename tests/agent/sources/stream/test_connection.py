import contextlib
import io
import select
import signal
import socket
import ssl
import subprocess
import threading
import time
from itertools import pairwise

import pytest
from PIL import Image

from offnominal_agent.config.stream_url import StreamUrl
from offnominal_agent.sources.stream.connection import StreamLost, packets
from offnominal_agent.sources.stream.sampler import Sampler
from tests.support.needs import program
from tests.support.rtsp import RtspCamera
from tests.support.services import free_port


@pytest.fixture(scope="module")
def camera(tmp_path_factory):
    with RtspCamera(tmp_path_factory.mktemp("camera")) as running:
        yield running


def first_frame(url, ca_file=None):
    sampler = Sampler()
    with contextlib.closing(packets(StreamUrl.parse(url), ca_file, 30)) as coming:
        frame = next(filter(None, (sampler.feed(packet, 1, True) for packet in coming)))
        return Image.open(io.BytesIO(sampler.encoded(frame)))


@pytest.mark.parametrize("path", ["bars", "jpeg"])
def test_a_frame_comes_at_its_full_size(camera, path):
    assert first_frame(camera.stream(path)).size == (640, 360)


def test_each_failure_is_named_and_ffmpeg_says_nothing(camera, capfd):
    causes = {
        camera.stream(password="wrong"): "wrong password or user name",
        camera.stream("other?token=s3cret"): "the camera has no such path",
        f"rtsp://127.0.0.1:{free_port()}/bars": "the camera refused the connection",
        "/dev/v4l/by-id/offnominal-has-none": "there is no such device",
    }
    for url, cause in causes.items():
        with pytest.raises(StreamLost, match=f"^{cause}$"):
            first_frame(url)
    assert not capfd.readouterr().err


def test_a_camera_that_stalls_is_given_up_and_its_last_frame_does_not_pass_as_new(camera):
    times = []
    with pytest.raises(StreamLost, match="has not answered"), contextlib.ExitStack() as later:
        later.callback(camera.process.send_signal, signal.SIGCONT)
        for _ in packets(StreamUrl.parse(camera.stream()), None, 1.5):
            camera.process.send_signal(signal.SIGSTOP)
            times.append(time.monotonic())
    assert all(later - earlier < 1.5 for earlier, later in pairwise(times))


def test_an_encrypted_stream_needs_a_trusted_certificate(camera, tmp_path):
    certificate, key = tmp_path / "camera.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=camera -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    def unwrap(listener):
        for _ in range(2):
            with (
                contextlib.suppress(OSError),
                context.wrap_socket(listener.accept()[0], server_side=True) as near,
                socket.create_connection(("127.0.0.1", camera.port)) as far,
            ):
                while data := (ready := select.select([near, far], [], [])[0][0]).recv(65_536):
                    (far if ready is near else near).sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=unwrap, args=(listener,), daemon=True).start()
        port = listener.getsockname()[1]
        url = camera.stream("jpeg").replace("rtsp:", "rtsps:").replace(f":{camera.port}/", f":{port}/")
        with pytest.raises(StreamLost, match="certificate is not trusted"):
            first_frame(url)
        assert first_frame(url, certificate).size == (640, 360)
