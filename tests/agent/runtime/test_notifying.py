"""The running agent, with real receivers."""

import signal
import subprocess
import sys

from tests.agent.runtime.rig import install, send, table, wait_for_steps
from tests.support.receivers import MailServer, Webhook
from tests.support.services import Site, eventually


def test_an_alarm_arrives_once_after_a_kill_whatever_another_receiver_does(site, broker, pump_model):
    install(site.folder / "data", pump_model, "pump")
    hook, stuck, mail = Webhook(), Webhook(), MailServer()
    (site.folder / "hook-url").write_text(hook.url.replace("//", "//ann:s3cret@"))
    pump = table("pump", more='stale_after = "10m"\nunits = { amps = "A" }\nadvice = "Check the strainer."')
    receivers = (
        f'[notify.stuck]\nurl = "{stuck.url}"\n[notify.hook]\nurl_file = "hook-url"\nstopped_after = 2\n'
    )
    stuck.answering.clear()
    with stuck, mail:
        site.configure(pump + receivers).start()
        send(broker, "pump", 0, 200)
        send(broker, "pump", 200, 260, amps=5)
        eventually(lambda: "notify: hook: the connection was refused" in site.problems() and stuck.calls)
        send(broker, "pump", 260, 300, amps=5)
        wait_for_steps(site, "pump", 300)
        assert site.metric("notify_failing", receiver="hook") == 1
        shown = (
            site.problems() + site.http.get(site.web).text + site.run("offnominal", "status", "--json").stdout
        )
        site.kill()
        with hook:
            site.start()
            [heard] = eventually(lambda: hook.heard)
            assert heard.title == "Alarm: pump"
            for words in ("amps read", " A, expected", "Check the strainer.", f"{site.web}/episodes/1"):
                assert words in heard.body
            stuck.answering.set()
            eventually(lambda: not site.metric("notify_waiting_events") and not site.problems())

            site.configure(
                f'{pump}{receivers}[notify.mail]\nurl = "{mail.url}"\nevents = ["stopped"]\nstopped_after = 2'
            )
            site.agent.send_signal(signal.SIGHUP)
            eventually(lambda: "loaded the config again" in site.log)
            site.wait_until_ready()
            send(broker, "pump", 300, 600)
            eventually(lambda: len(hook.heard) == 2)
            broker.stop()
            eventually(lambda: len(hook.heard) == 3 and mail.heard)
            broker.start()
            eventually(lambda: len(hook.heard) == 4 and len(mail.heard) == 2)
    assert hook.titles == [
        "Alarm: pump",
        "Alarm ended: pump",
        "Stopped watching: pump",
        "Watching again: pump",
    ]
    assert "the broker is not connected" in mail.heard[0].body
    assert "s3cret" not in shown + site.log


def test_shards_on_one_data_folder_send_each_alarm_once(site, broker):
    limit = 'alarm_when = ["amps > 1"]\ndelay = 1'
    with Webhook() as hook, Site(site.folder, broker.url) as other:
        site.configure(
            f'{table("pump", more=limit)}{table("oven", more=limit)}[notify.hook]\nurl = "{hook.url}"'
        )
        other.metrics_port = site.metrics_port + 1
        other.start("--shard", "1/2", wait=False)
        site.start("--shard", "0/2")
        other.wait_until_ready()
        assert all(each.series("monitor_state") for each in (site, other))
        hook.answering.clear()
        for name in ("pump", "oven"):
            send(broker, name, 0, 20)
        eventually(lambda: hook.calls and site.metric("notify_waiting_events") == 2)
        hook.answering.set()
        eventually(lambda: not site.metric("notify_waiting_events"))
        assert sorted(hook.titles) == ["Alarm: oven", "Alarm: pump"]


def test_an_agent_with_no_receivers_does_not_import_apprise(workdir):
    script = """
import sys
import offnominal_agent.cli, offnominal_agent.runtime.servers, offnominal_agent.runtime.workers.worker
from pathlib import Path
from offnominal_agent.config.load import load_config
from offnominal_agent.runtime.daemon import check_settings
check_settings(load_config(Path("offnominal.toml")))
assert "apprise" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
