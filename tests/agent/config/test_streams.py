from pathlib import Path

import pytest
from click.testing import CliRunner

from offnominal_agent.cli import main
from offnominal_agent.config.load import parse_config
from offnominal_agent.config.stream_url import StreamUrl
from offnominal_agent.errors import UserError

URL = "rtsp://admin:s3cret@127.0.0.1:1/live"
STREAM = f'stream = "{URL}"'


def table(settings, detector="patches"):
    return f'[monitors.cam]\ndetector = "{detector}"\n{settings}\n'


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("RTSP://cam.example", "rtsp://cam.example"),
        ("rtsp://a:p@ss@10.0.0.5:554/x", "rtsp://a:p%40ss@10.0.0.5:554/x"),
        ("rtsp://a:p%40ss@10.0.0.5/x", "rtsp://a:p%40ss@10.0.0.5/x"),
        ("rtsps://a:100%/#? ü@[::1]:322/x", "rtsps://a:100%25%2F%23%3F%20%C3%BC@[::1]:322/x"),
        ("rtsp://cam:554/x?user=a@b.example&pwd=1", "rtsp://cam:554/x?user=a@b.example&pwd=1"),
        ("/dev/v4l/by-id/usb-Cam-video-index0", "/dev/v4l/by-id/usb-Cam-video-index0"),
    ],
)
def test_a_password_may_be_written_as_it_is_or_percent_encoded(written, meant):
    assert StreamUrl.parse(written).revealed == meant


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (table(f'topic = "{URL}"'), "write stream ="),
        (table('topic = ["a", "/dev/video0"]'), "write stream ="),
        (table('topic = "$stream/other"'), "the agent's own"),
        (table(""), "needs `topic`, or `stream`"),
        (table(f'{STREAM}\ntopic = "a"'), "either topic or stream"),
        (table(STREAM, "rapp"), "stream is for cameras"),
        (table(f'{STREAM}\nmode = "recipe"'), "a stream has no fields"),
        (table(f'{STREAM}\nasset_field = "station"'), "a stream has no fields"),
        (table(f'{STREAM}\nstream_env = "URL"'), "only one of"),
        (table(f'stream_file = "{URL}"'), "a file or a variable that holds"),
        (table(STREAM.replace("rtsp", "http")), "a stream is like rtsp://"),
        (table(STREAM.replace(":1/", ":99999/")), "a stream is like rtsp://"),
        (table(f'stream = ["{URL}"]'), "a stream is like rtsp://"),
        (table('stream = "clip.mp4"'), "a stream is like rtsp://"),
        (table('topic = "a"\nframe_rate = 5'), "frame_rate is for a monitor with `stream`"),
        (table('topic = "a"\nsmallest_defect = 16', "rapp"), "smallest_defect is for cameras"),
    ],
)
def test_a_refusal_gives_the_way_out_and_not_the_password(text, advice):
    with pytest.raises(UserError) as refused:
        parse_config(text, Path())
    assert advice in str(refused.value)
    assert "s3cret" not in str(refused.value)


def test_a_stream_is_video_and_needs_no_broker_unless_the_config_says_otherwise():
    config = parse_config(table(STREAM), Path())
    assert (config.monitors["cam"].feed, config.uses_broker) == ("video", False)
    assert "s3cret" not in repr(config)
    config = parse_config("[broker]\n" + table(f'{STREAM}\nfeed = "parts"'), Path())
    assert (config.monitors["cam"].feed, config.uses_broker) == ("parts", True)


@pytest.mark.parametrize(
    ("settings", "command", "status", "words"),
    [
        (STREAM, ["check"], 0, "Move the URL to stream_file"),
        ('stream_env = "UNSET_CAMERA"', ["check"], 1, "UNSET_CAMERA, which is not set"),
        ('stream_file = "bad"', ["check"], 1, "stream_file: a stream is like"),
        (STREAM, ["replay", "cam", "."], 1, "reads a stream"),
        (STREAM, ["init", "--force", "--topic", URL], 1, "write stream ="),
        (STREAM, ["sniff", URL], 1, "write stream ="),
    ],
)
def test_commands_work_or_refuse_without_the_password(workdir, settings, command, status, words):
    (workdir / "offnominal.toml").write_text(table(settings))
    (workdir / "bad").write_text(URL.replace("rtsp", "http"))
    done = CliRunner().invoke(main, command)
    assert (done.exit_code, words in done.output, "s3cret" in done.output) == (status, True, False), (
        done.output
    )
