"""Writes the files of this folder that derive from others. Run it as: python -m deploy.generate"""

import json
from pathlib import Path

import yaml

from deploy import dashboards

HERE = Path(__file__).parent


def grafana_rule(rule):
    """Prometheus fires for each series that a query returns, and Grafana for each above a threshold."""
    query = {"expr": f"group without () ({' '.join(rule['expr'].split())})", "instant": True, "range": False}
    threshold = {
        "type": "threshold",
        "expression": "A",
        "conditions": [{"evaluator": {"type": "gt", "params": [0]}}],
    }
    return {
        "uid": rule["alert"],
        "title": rule["alert"],
        "condition": "B",
        "data": [_step("A", dashboards.SOURCE["uid"], query), _step("B", "__expr__", threshold)],
        "for": rule.get("for", "0s"),
        # An empty answer is the healthy one. OffnominalNotScraped covers there being no data at all.
        "noDataState": "OK",
        "execErrState": "Error",
        "labels": rule["labels"],
        "annotations": rule["annotations"],
    }


def _step(name, source, model):
    return {
        "refId": name,
        "datasourceUid": source,
        "relativeTimeRange": {"from": 600, "to": 0},
        "model": {"refId": name, **model},
    }


def grafana_alerts():
    groups = [
        {
            "orgId": 1,
            "name": group["name"],
            "folder": "offnominal",
            "interval": "30s",
            "rules": [grafana_rule(rule) for rule in group["rules"]],
        }
        for group in yaml.safe_load((HERE / "prometheus/alerts.yml").read_text())["groups"]
    ]
    return _made_from("prometheus/alerts.yml") + yaml.safe_dump(
        {"apiVersion": 1, "groups": groups}, sort_keys=False
    )


def shard_unit():
    """systemd reads the instance 0-3 as 0/3."""
    unit = (HERE / "systemd/offnominal.service").read_text()
    unit = unit.replace("offnominal agent", "offnominal agent, shard %I")
    return _made_from("offnominal.service") + unit.replace("offnominal run", "offnominal run --shard %I")


def _made_from(source):
    return f"# Made from {source} by: python -m deploy.generate\n"


def files():
    return {
        HERE / "grafana/provisioning/alerting/offnominal.yml": grafana_alerts(),
        HERE / "grafana/dashboards/fleet.json": json.dumps(dashboards.fleet(), indent=1) + "\n",
        HERE / "grafana/dashboards/monitor.json": json.dumps(dashboards.monitor(), indent=1) + "\n",
        HERE / "systemd/offnominal@.service": shard_unit(),
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
