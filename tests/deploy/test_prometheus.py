"""A real Prometheus and Alertmanager, with the shipped files, follow a running agent and send mail."""

import json
import re
import shutil
import signal
import subprocess
from contextlib import contextmanager

import httpx
import numpy as np
import yaml

from deploy.generate import HERE as DEPLOY
from offnominal_agent.clock import now
from offnominal_agent.store import training_records
from offnominal_agent.store.bundles import Bundles
from offnominal_agent.store.database import Database
from tests.support import plant
from tests.support.needs import program
from tests.support.receivers import MailServer
from tests.support.services import eventually, free_port, listening

MONITORS = """
[monitors.brief]
topic = "plant/brief"
detector = "rapp"
stale_after = "10m"

[monitors.pumps]
topic = "pumps/+/telemetry"
detector = "rapp"
stale_after = "3s"
"""


class Prometheus:
    """Only its clock is changed: it scrapes four times a second, and alerts do not wait."""

    def __init__(self, folder, target_port, alertmanager_port):
        shutil.copytree(DEPLOY / "prometheus", folder)
        config, rules = folder / "prometheus.yml", folder / "alerts.yml"
        text = config.read_text().replace("15s", "250ms").replace("agent:9750", f"127.0.0.1:{target_port}")
        config.write_text(text.replace("alertmanager:9093", f"127.0.0.1:{alertmanager_port}"))
        rules.write_text(rules.read_text().replace("for: 1m", "for: 0m"))
        self.port = free_port()
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{self.port}", trust_env=False, timeout=30)
        flags = [f"--config.file={config}", f"--storage.tsdb.path={folder}/data", "--log.level=error"]
        self.process = subprocess.Popen(
            [program("prometheus"), *flags, f"--web.listen-address=127.0.0.1:{self.port}"]
        )

    def __enter__(self):
        return self

    def __exit__(self, *raised):
        self.process.kill()
        self.process.wait()
        self.http.close()

    def ready(self):
        return listening(self.port) and self.http.get("/-/ready").is_success

    def query(self, expr):
        answer = self.http.post("/api/v1/query", data={"query": expr}).json()
        assert answer["status"] == "success", (expr, answer)
        return answer["data"]["result"]

    def firing(self, alert, label="monitor"):
        return {
            each["metric"].get(label)
            for each in self.query(f'ALERTS{{alertname="{alert}",alertstate="firing"}}')
        }

    @contextmanager
    def between_scrapes(self):
        self.process.send_signal(signal.SIGSTOP)
        yield
        self.process.send_signal(signal.SIGCONT)


@contextmanager
def alertmanager(folder, mail_port):
    """With the file's example of mail put to use, and no waiting. Gives its port."""
    text = (DEPLOY / "alertmanager/alertmanager.yml").read_text().replace("\n    # ", "\n    ")
    text = text.replace("mail.plant.example:25", f"127.0.0.1:{mail_port}").replace("tls: true", "tls: false")
    folder.mkdir()
    (folder / "config.yml").write_text(text.replace("30s", "0s").replace("5m", "1s"))
    port = free_port()
    flags = [f"--config.file={folder}/config.yml", f"--storage.path={folder}", "--log.level=error"]
    flags += [f"--web.listen-address=127.0.0.1:{port}", "--cluster.listen-address="]
    with subprocess.Popen([program("prometheus-alertmanager"), *flags]) as process:
        try:
            eventually(lambda: listening(port))
            yield port
        finally:
            process.kill()


def faulty(values):
    return values + np.array([0, 0, 5, 0])


def dashboard_queries():
    for file in sorted(DEPLOY.glob("grafana/dashboards/*.json")):
        for panel in json.loads(file.read_text())["panels"]:
            for target in panel["targets"]:
                yield (
                    target["expr"]
                    .replace("${monitor:doublequote}", '"brief"')
                    .replace("$__rate_interval", "5m")
                )


def grafana_queries():
    groups = yaml.safe_load((DEPLOY / "grafana/provisioning/alerting/offnominal.yml").read_text())["groups"]
    return {rule["title"]: rule["data"][0]["model"]["expr"] for group in groups for rule in group["rules"]}


def test_alerts_and_dashboards_follow_a_plant_through_a_brief_fault_silence_and_an_outage(
    site, broker, pump_model
):
    site.configure(MONITORS)
    for name in ("brief", "pumps"):
        bundles = Bundles(site.folder / "data", name)
        bundles.activate(bundles.save(pump_model).version)
    site.start()
    with (
        MailServer() as mail,
        alertmanager(site.folder / "alertmanager", mail.port) as port,
        Prometheus(site.folder / "prometheus", site.metrics_port, port) as prometheus,
    ):
        eventually(prometheus.ready)
        before_the_first_sample(prometheus)
        a_fault_between_two_scrapes(prometheus, site, broker)
        the_mail_names_the_channel_and_links_to_the_page(mail, site)
        every_dashboard_query_has_an_answer(prometheus, site)
        every_dashboard_link_leads_to_a_page(site)
        one_of_two_alarming_assets_goes_silent(prometheus, broker)
        the_agent_dies(prometheus, site)
        eventually(lambda: any("OffnominalAgentDown" in each.title for each in mail.heard))


def before_the_first_sample(prometheus):
    eventually(lambda: prometheus.query('offnominal_monitor_state{monitor="brief",state="waiting"}'))
    assert prometheus.query("offnominal_score or offnominal_score_peak") == []
    assert prometheus.query('offnominal_episodes_total{monitor="brief",verdict="anomaly"} == 0')
    assert prometheus.firing("OffnominalAlarm") == set()


def a_fault_between_two_scrapes(prometheus, site, broker):
    values = plant.readings(700, seed=5)
    values[200:230] = faulty(values[200:230])
    with prometheus.between_scrapes():
        broker.publish("plant/brief", [b"{", *plant.payloads(values)])
        eventually(lambda: site.metric("samples_total", monitor="brief") == 700 and not site.metric("alarm"))
    eventually(lambda: prometheus.firing("OffnominalAlarm") == {"brief"})
    assert prometheus.query('max_over_time(offnominal_alarm{monitor="brief"}[1h]) == 0')
    eventually(lambda: prometheus.firing("OffnominalMessagesRefused", "reason") == {"bad_json"})


def the_mail_names_the_channel_and_links_to_the_page(mail, site):
    body = eventually(lambda: [each.body for each in mail.heard if "OffnominalAlarm" in each.title])[0]
    link = re.search(r"brief is not behaving normally, most of all in amps\. .*?: (http[^<\s]+)", body)[1]
    assert link == f"{site.web}/monitors/brief"
    assert site.http.get(link).status_code == 200


def every_dashboard_query_has_an_answer(prometheus, site):
    [model] = site.series("model_info", monitor="brief")
    with Database(site.folder / "data") as database, database.writing():
        training_records.write(
            database, "brief", training_records.Retrain(at=now(), outcome="kept", reason="")
        )
        training_records.write(
            database,
            "brief",
            training_records.Drift(at=now(), version=model.labels["version"], due=True, reason=""),
        )
    eventually(lambda: prometheus.firing("OffnominalDrift") == {"brief"})
    assert [expr for expr in dashboard_queries() if not prometheus.query(expr)] == []


def every_dashboard_link_leads_to_a_page(site):
    text = "".join(file.read_text() for file in DEPLOY.glob("grafana/dashboards/*.json"))
    paths = {
        re.sub(r"\$\{.*?\}", "brief", path) for path in re.findall(r'"\$\{review_page:raw\}(.*?)"', text)
    }
    assert paths == {"/queue", "/queue?monitor=brief", "/monitors/brief"}
    assert [site.http.get(site.web + path).status_code for path in paths] == [200] * 3


def one_of_two_alarming_assets_goes_silent(prometheus, broker):
    values = plant.readings(2000, seed=6)
    values[200:] = faulty(values[200:])
    payloads = iter(plant.payloads(values))
    first = [next(payloads) for _ in range(300)]
    for asset in "ab":
        broker.publish(f"pumps/{asset}/telemetry", first)

    def only_b_is_silent():
        broker.publish("pumps/a/telemetry", [next(payloads)])
        return prometheus.firing("OffnominalNoData") == {"pumps.b"}

    eventually(only_b_is_silent)
    assert prometheus.firing("OffnominalAlarm") == {"brief", "pumps.a", "pumps.b"}
    assert prometheus.query('offnominal_alarm{monitor="pumps.b"} == 1')
    assert prometheus.query('offnominal_score{monitor="pumps.b"}') == []


def the_agent_dies(prometheus, site):
    site.kill()
    eventually(lambda: prometheus.firing("OffnominalAgentDown", "job") == {"offnominal"})
    answers = {alert: prometheus.query(expr) for alert, expr in grafana_queries().items()}
    assert [each["value"][1] for each in answers["OffnominalAgentDown"]] == ["1"]
    assert {each["metric"]["monitor"] for each in answers["OffnominalAlarm"]} == {"pumps.a", "pumps.b"}
