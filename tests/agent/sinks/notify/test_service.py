import io
import logging
import re
from zipfile import ZipFile

import pytest
from click.testing import CliRunner
from markdown import markdown
from starlette.testclient import TestClient

from offnominal_agent.cli import main
from offnominal_agent.config import Receiver
from offnominal_agent.core.episodes.episode import Driver, Episode
from offnominal_agent.sinks.notify.service import Service, Undelivered
from offnominal_agent.sinks.notify.wording import Link, Notice
from offnominal_agent.store import notifications
from offnominal_agent.web.app import create_app
from tests.support.commands import PUMP, output, refusal
from tests.support.receivers import MailServer, Webhook

HOSTILE = (
    "x\r\nBcc: a@plant.example <b>y</b> [z](http://127.0.0.1/z) <!channel> <at>ann</at> @all =?utf-8?q?=0A?="
)
NOTICE = Notice("Alarm", ["amps read 14.", Link("http://127.0.0.1:8750/episodes/1")])


def hostile_alarm(box):
    drivers = [Driver(HOSTILE, 0.5, 2, 1, HOSTILE)] * 2
    episode = Episode(
        verdict="anomaly", started=0, ended=0, summary=HOSTILE, drivers=drivers, peak=9, part=HOSTILE
    )
    box.save(episode, f"fleet.{HOSTILE}")
    box.wait()


@pytest.mark.parametrize("options", ["", "&format=html"])
def test_plant_text_adds_no_header_and_no_tag_to_a_mail(box, options):
    with MailServer() as mail:
        hostile_alarm(box.start(url=mail.url + options))
    [heard] = mail.heard
    assert heard.title.startswith("Alarm: fleet.x Bcc:")
    assert "\n" not in heard.title
    assert (heard.raw["bcc"], heard.raw["to"]) == (None, "shift@plant.example")
    assert set(re.findall(r"<(\w+)", heard.body)) <= {"br"}


@pytest.mark.parametrize("options", ["", "?format=markdown"])
def test_plant_text_makes_no_link_and_no_mention_where_it_is_read_as_markdown(box, options):
    hostile_alarm(box.start(url=box.hook.url + options))
    [heard] = box.hook.heard
    shown = markdown(f"{heard.title}\n\n{heard.body}")
    assert set(re.findall(r"<(\w+)", shown)) <= {"p", "a"}
    assert set(re.findall(r'\w+://[^"<\s]+', shown)) == {"https://edge.plant.example/episodes/1"}
    assert not re.search(r"<!|\s@", heard.title + heard.body)


def test_teams_gets_a_link_that_opens(box):
    url = f"workflows://127.0.0.1:{box.hook.port}/workflow/signature"
    service = Service("teams", Receiver(url=url))
    sent = []
    service._service.send = lambda body, **more: sent.append(body) or True
    service.send(NOTICE)
    assert '<a href="http://127.0.0.1:8750/episodes/1">' in markdown(sent[0])


def test_a_message_too_long_for_its_service_is_split_and_keeps_its_link(box):
    service = Service("sms", Receiver(url=box.hook.url))
    service._service.body_maxlen = 160
    service.send(Notice("Alarm", ["A long line of advice."] * 10 + NOTICE.lines))
    assert [len(each.body) <= 160 for each in box.hook.heard] == [True, True]
    assert box.last.endswith(NOTICE.lines[-1])


@pytest.mark.parametrize(("status", "cause"), [(302, "redirect"), (401, "HTTP 401"), (None, "was refused")])
def test_a_failure_is_named_without_any_of_the_url(box, caplog, monkeypatch, status, cause):
    caplog.set_level(logging.DEBUG)
    log = io.StringIO()
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(log)])
    box.hook.status = status
    port = box.hook.port if status else Webhook().port
    with pytest.raises(Undelivered, match=cause) as raised:
        Service("shift", Receiver(url=f"json://ann:s3cret@127.0.0.1:{port}/s3cret?-key=s3cret")).send(NOTICE)
    assert "s3cret" not in str(raised.value) + log.getvalue()


@pytest.mark.parametrize("more", [",gone@plant.example", "&cc=gone@plant.example"])
def test_a_refused_recipient_does_not_bring_the_others_the_mail_again_and_again(box, more):
    with MailServer() as mail:
        box.start(url=mail.url + more).save(Episode(verdict="anomaly", started=0, ended=0))
        box.wait(120, 60)
    assert len(mail.heard) == 1
    assert "reached only some of its recipients: the mail server" in box.losses[0]


def test_a_mail_that_nobody_took_keeps_waiting(box):
    with MailServer() as mail:
        box.start(url=mail.url.replace("shift", "gone")).save(Episode(verdict="anomaly", started=0, ended=0))
        box.wait()
    assert box.courier.problem == "the mail server answered 550"
    assert notifications.count(box.database, "shift") == 1


def test_the_test_command_tries_every_receiver_and_fails_if_one_does(workdir, monkeypatch):
    dead = Webhook()
    with MailServer() as mail:
        (workdir / "mail-url").write_text(mail.url + "\n")
        monkeypatch.setenv("HOOK", dead.url)
        tables = '[notify.hook]\nurl_env = "HOOK"\n[notify.mail]\nurl_file = "mail-url"\n'
        (workdir / "offnominal.toml").write_text(PUMP + tables)
        assert "did not reach hook" in refusal(main, "notify", "test")
        assert output(main, "notify", "test", "mail") == "mail: sent\n"
    assert [each.title for each in mail.heard] == ["Test from offnominal"] * 2
    assert "The config has: hook, mail" in refusal(main, "notify", "test", "male")


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("", "needs url, url_file or url_env"),
        ('url = "jason://ann:s3cret@127.0.0.1"', "not one that Apprise knows"),
        ('url = "mailto://ann:s3cret@"', "not one that Apprise knows"),
        ('url = "json://127.0.0.1:99999"', "not one that Apprise knows"),
        ('url = "json://127.0.0.1/a, json://127.0.0.1/s3cret"', "takes one URL"),
        ('url = "mailto://127.0.0.1?from=edge@plant.example&to=shift"', "not a valid address"),
        ('url_file = "absent"', "absent: No such file"),
        ('url_file = "json://ann:s3cret@127.0.0.1"', "name a file or a variable"),
        ('url_env = "NOT_SET_ANYWHERE"', "is not set"),
        ('URL\nurl_env = "HOME"', "only one of"),
        ('URL\nmonitors = ["pmup"]', 'no monitor "pmup". The config has: pump'),
        ('URL\nevents = ["alarms"]', "Choose from: alarm, alarm_end"),
        ('URL\nevents = ["change"]\nrepeat = "5m"', 'need "alarm"'),
        ("URL\nrepeat = 0", "more than zero"),
        ('URL\nrepeats = "5m"', 'Did you mean "repeat"'),
    ],
)
def test_check_names_what_is_wrong_with_a_receiver_and_quotes_no_secret(workdir, table, words):
    table = table.replace("URL", 'url = "json://ann:s3cret@127.0.0.1"')
    (workdir / "offnominal.toml").write_text(f"{PUMP}[notify.shift]\n{table}")
    said = refusal(main, "check")
    assert "[notify.shift]" in said
    assert words in said
    assert "s3cret" not in said


def test_check_remarks_on_what_may_not_be_meant(box, monkeypatch):
    box.save(Episode(verdict="anomaly", started=0, ended=0))
    table = '[notify.day]\nurl = "json://ann:s3cret@127.0.0.1"\nmonitors = ["pump.T7"]'
    (box.folder / "offnominal.toml").write_text(PUMP + table)
    monkeypatch.chdir(box.folder)
    said = CliRunner().invoke(main, ["check"]).stderr
    for words in ("[notify.shift] is gone", "has a secret in its url", '"pump.T7"', "Set public_url"):
        assert words in said


def test_a_backup_holds_no_url(box, monkeypatch):
    box.start(url="json://ann:s3cret@127.0.0.1").save(Episode(verdict="anomaly", started=0, ended=0))
    (box.folder / "data/url").write_text("json://ann:s3cret@127.0.0.1")
    (box.folder / "offnominal.toml").write_text(f'{PUMP}[notify.shift]\nurl_file = "data/url"')
    monkeypatch.chdir(box.folder)
    output(main, "backup", "copy.zip")
    with ZipFile("copy.zip") as archive:
        assert archive.namelist() == ["offnominal.db"]
        assert b"s3cret" not in archive.read("offnominal.db")


def test_the_page_answers_to_the_name_in_its_links(box):
    with TestClient(
        create_app(lambda: box.config, lambda: box.agent), base_url=box.config.web.link
    ) as client:
        assert client.get("/healthz").status_code == 200
        assert client.get("/healthz", headers={"host": "other.example"}).status_code == 400
