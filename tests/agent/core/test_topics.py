import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from offnominal_agent.config.schema import Monitor
from offnominal_agent.core.topics import Topics
from offnominal_agent.errors import UserError


def topics(topic, **settings):
    return Topics(Monitor(topic=topic, detector="rapp", **settings))


@pytest.mark.parametrize(
    ("setting", "topic", "asset", "tag", "per_tag"),
    [
        ("plant/pump/amps", "plant/pump/amps", "", "amps", False),
        ("plant/pump/+", "plant/pump/amps", "", "amps", True),
        ("plant/#", "plant/pump/amps", "", "pump/amps", True),
        ("plant/#", "plant", "", "plant", True),
        ("plant/+/amps", "plant/p3/amps", "p3", "amps", False),
        ("plant/+/+", "plant/p3/amps", "p3", "amps", True),
        ("+/+/data", "north/p3/data", "north/p3", "data", False),
        ("plant/{asset}", "plant/p3", "p3", "value", False),
        ("plant/+/{asset}/value", "plant/amps/p3/value", "p3", "amps", True),
        (("plant/amps/value", "plant/temp/value"), "plant/temp/value", "", "temp", True),
        (("plant/+/amps", "plant/+/in/temp"), "plant/p3/in/temp", "p3", "in/temp", True),
        (("a/x/#", "a/y/#"), "a/y/temp", "", "y/temp", True),
        ("spBv1.0/g/+/gw/pump", "spBv1.0/g/DDATA/gw/pump", "", "pump", False),
        ("spBv1.0/g/+/gw/{asset}", "spBv1.0/g/DDATA/gw/pump", "pump", "value", False),
        ("spBv1.0/g/#", "spBv1.0/g/DDATA/gw/pump", "", "gw/pump", True),
        ("spBv1.0/#", "spBv1.0/g/DDATA/gw/pump", "", "g/gw/pump", True),
    ],
)
def test_a_topic_names_its_asset_and_tag(setting, topic, asset, tag, per_tag):
    found = topics(setting)
    assert found.matches(topic)
    assert (found.asset(topic), found.tag(topic)) == (asset, tag)
    assert (found.per_asset, found.topic_per_tag) == (bool(asset), per_tag)


def test_an_asset_field_fans_out():
    assert topics("telegraf", asset_field="asset").per_asset


def test_a_sparkplug_device_is_followed_with_its_births_deaths_and_node():
    assert topics("spBv1.0/g/DDATA/gw/pump").subscriptions == ("spBv1.0/g/+/gw/pump", "spBv1.0/g/+/gw")


@pytest.mark.parametrize(
    "setting", ["a/#/b", "a/b#", "a+/b", "a/pump{asset}", "a\0", "$share/g/a", "spBv1.0/g", ("a/+/x", "a/y")]
)
def test_a_malformed_filter_is_refused(setting):
    with pytest.raises(UserError, match="topic"):
        topics(setting)


@given(
    st.lists(st.sampled_from(["a", "b.", "+", ""]), min_size=1, max_size=3).map("/".join).filter(bool),
    st.sampled_from(["", "/#"]),
    st.lists(st.lists(st.sampled_from(["a", "b.", "bx", "", "$SYS"]), min_size=1, max_size=4), min_size=20),
)
def test_matching_agrees_with_the_mqtt_client(stem, tail, candidates):
    found = topics(stem + tail)
    for topic in map("/".join, candidates):
        assert found.matches(topic) == topic_matches_sub(stem + tail, topic)


@pytest.mark.parametrize(
    ("setting", "channel", "asset", "expected"),
    [
        ("plant/pump", None, "", "plant/pump"),
        ("plant/pump", "amps", "", "plant/pump"),
        ("plant/+/data", None, "p3", "plant/p3/data"),
        ("plant/+/data", None, "", "plant/replay/data"),
        ("plant/#", "pump/amps", "", "plant/pump/amps"),
        ("plant/#", None, "", "plant/replay"),
        ("plant/+/+", "amps", "p3", "plant/p3/amps"),
        (("a/amps/v", "a/temp/v"), "temp", "", "a/temp/v"),
        (("a/amps/v", "a/temp/v"), None, "", "a/amps/v"),
        ("spBv1.0/g/+/gw/pump", None, "", "spBv1.0/g/DDATA/gw/pump"),
    ],
)
def test_replay_gets_a_topic_that_the_monitor_hears(setting, channel, asset, expected):
    assert topics(setting).publish_topic(channel, asset) == expected


def test_a_renamed_channel_is_replayed_on_its_tags_topic():
    assert topics("a/+", rename={"ai1": "amps"}).publish_topic("amps") == "a/ai1"


@pytest.mark.parametrize(
    ("setting", "channel"), [(("a/x", "a/y"), "z"), ("a/+", "l/min"), ("a/#", "pump #1")]
)
def test_a_channel_that_no_topic_can_carry_is_named(setting, channel):
    with pytest.raises(UserError, match=channel):
        topics(setting).publish_topic(channel)


@pytest.mark.parametrize(
    ("module", "heavy"), [("runtime.intake", ["numpy"]), ("formats.decoder", ["scipy", "google.protobuf"])]
)
def test_importing_stays_light(module, heavy):
    code = f"import sys, offnominal_agent.{module}; assert not sys.modules.keys() & {heavy}"
    subprocess.run([sys.executable, "-c", code], check=True)
