"""The two Grafana dashboards. `python -m deploy.generate` writes them as JSON."""

SOURCE = {"type": "prometheus", "uid": "offnominal-prometheus"}
PAGE = "${review_page:raw}"
_MONITOR = "monitor=${monitor:doublequote}"
_COLUMNS = 24
_STATE_COLOURS = {
    "normal": "green",
    "degraded": "yellow",
    "review": "orange",
    "changed": "blue",
    "anomaly": "red",
}
"""Any other state is grey, so that silence never looks like health."""
_WATCHING = "|".join(_STATE_COLOURS)
_UNKNOWN = {"color": {"mode": "fixed", "fixedColor": "gray"}}


def fleet():
    name = "${__data.fields.monitor:percentencode}"
    links = [
        _link("Dashboard", f"/d/offnominal-monitor?var-monitor={name}&${{review_page:queryparam}}"),
        *_page_links(name),
    ]
    watching = f'offnominal_monitor_state{{state=~"{_WATCHING}"}}'
    blind = f'offnominal_monitor_state{{state!~"{_WATCHING}|machine_off|assets"}}'
    panels = [
        _stat("Agents down", 'sum(1 - up{job="offnominal"})', bad="red"),
        _stat("Agents unhealthy", "sum(1 - offnominal_healthy)", bad="red"),
        _stat("Alarms", "sum(offnominal_alarm)", bad="red"),
        _stat("Giving verdicts", _count(watching)),
        _stat("Giving none", _count(blind), bad="orange"),
        _stat("Waiting for a label", "sum(offnominal_queue_episodes)"),
        _table("Monitors", 'group by (monitor, state) (offnominal_monitor_state{state!="assets"})', links),
        _table(
            "Review queue", "sum by (monitor, verdict) (offnominal_queue_episodes) > 0", links, "episodes"
        ),
        _table(
            "Machines that need attention",
            "sort_desc(topk(20, max by (monitor) (offnominal_attention)))",
            links,
            "attention",
        ),
        _plot("Attention, from 0 to 100", {"{{monitor}}": "topk(10, offnominal_attention)"}, height=10),
        _plot("Monitors with a lasting change", {"monitors": "sum(offnominal_changed)"}, width=_COLUMNS),
        _plot(
            "Highest scores, where 0 is the review limit and 1 the alarm limit", {"{{monitor}}": _highest()}
        ),
        _plot("Verdicts a second", {"{{verdict}}": f"sum by (verdict) ({_rate('samples_total')})"}),
        _plot(
            "Refused messages a second",
            {"{{reason}}": f"sum by (reason) ({_rate('messages_refused_total')}) > 0"},
        ),
        _plot("Wait to be scored", {"{{instance}} {{part}}": "offnominal_lag_seconds"}, "s"),
        _plot("Connected to the broker", {"{{instance}}": "offnominal_broker_connected"}),
        _plot(
            "Disk",
            {
                "{{instance}} data": "offnominal_disk_used_bytes",
                "{{instance}} free": "offnominal_disk_free_bytes",
            },
            "bytes",
        ),
    ]
    return _dashboard("fleet", panels, [], [_link("Review queue", f"{PAGE}/queue")])


def monitor():
    def own(name):
        return f"offnominal_{name}{{{_MONITOR}}}"

    def rate(name):
        return _rate(f"{name}{{{_MONITOR}}}")

    panels = [
        _word("State", own("monitor_state"), "state"),
        _stat("Since its last sample", f"time() - {own('last_sample_timestamp_seconds')}", "s"),
        _stat("Waiting for a label", f"sum({own('queue_episodes')})"),
        _stat("Longest wait", f"max({own('queue_oldest_age_seconds')})", "s"),
        _stat("Faulty channels", f"count({own('channel_fault')}) or 0 * max({own('score')})", bad="orange"),
        _stat("Shelved", own("shelved"), "bool_yes_no"),
        _plot(
            "Score",
            {
                "score": own("score"),
                "peak": f"max_over_time({own('score_peak')}[$__rate_interval])",
                "{{verdict}} limit": own("limit"),
            },
            width=_COLUMNS,
        ),
        _plot(
            "Lasting changes: each channel less its reference, in its own units",
            {"{{channel}}": f"{own('change_departure')} or on (monitor) ({own('changed')} == 0)"},
            width=_COLUMNS,
        ),
        _word("Model", own("model_info"), "version"),
        _stat("Model's age", f"time() - {own('model_created_timestamp_seconds')}", "s"),
        _stat("Drifted", own("drift"), "bool_yes_no", bad="orange"),
        _word("Last retraining", own("last_retrain_outcome"), "outcome"),
        _stat("Since that retraining", f"time() - {own('last_retrain_timestamp_seconds')}", "s"),
        _stat("Source's clock ahead by", own("clock_skew_seconds"), "s"),
        _plot("Verdicts a second", {"{{verdict}}": rate("samples_total")}),
        _plot("Open episodes", {"{{verdict}}": own("episodes_open")}),
        _plot(
            "Messages a second",
            {
                "received": rate("messages_received_total"),
                "refused: {{reason}}": f"{rate('messages_refused_total')} > 0",
                "frames skipped": rate("frames_skipped_total"),
            },
        ),
        _plot("Samples set aside a second", {"{{reason}}": rate("samples_set_aside_total")}),
    ]
    chooser = {
        "name": "monitor",
        "label": "Monitor",
        "type": "query",
        "datasource": SOURCE,
        "query": "label_values(offnominal_monitor_state, monitor)",
        "refresh": 2,
        "sort": 1,
    }
    return _dashboard("monitor", panels, [chooser], _page_links("${monitor:percentencode}"))


def _highest():
    """Each detector has a scale of its own, so scores are compared by their limits."""
    above_review = '- ignoring (verdict) offnominal_limit{verdict="review"}'
    between_limits = f'(offnominal_limit{{verdict="anomaly"}} {above_review})'
    return f"topk(10, (offnominal_score_peak {above_review}) / ({between_limits} > 0))"


def _count(states):
    """0 while an agent answers, and no value while none does."""
    return f"count({states}) or 0 * count(offnominal_healthy)"


def _rate(series):
    return f"rate(offnominal_{series}[$__rate_interval])"


def _page_links(name):
    return [
        _link("Review queue", f"{PAGE}/queue?monitor={name}"),
        _link("Monitor's page", f"{PAGE}/monitors/{name}"),
    ]


def _link(title, url):
    return {"title": title, "type": "link", "url": url, "targetBlank": url.startswith(PAGE)}


def _dashboard(name, panels, variables, links):
    address = "http://localhost:8750"
    page = {"name": "review_page", "label": "Review page", "type": "textbox", "query": address}
    page["current"] = {"text": address, "value": address}
    return {
        "uid": f"offnominal-{name}",
        "title": f"offnominal {name}",
        "tags": ["offnominal"],
        "schemaVersion": 39,
        "time": {"from": "now-6h", "to": "now"},
        "refresh": "30s",
        "links": links,
        "templating": {"list": [*variables, page]},
        "panels": _placed(panels),
    }


def _placed(panels):
    x = y = 0
    for number, panel in enumerate(panels, 1):
        panel["id"] = number
        panel["gridPos"] |= {"x": x, "y": y}
        x = (x + panel["gridPos"]["w"]) % _COLUMNS
        y += 0 if x else panel["gridPos"]["h"]
    return panels


def _panel(kind, title, size, targets, defaults, **more):
    return {
        "type": kind,
        "title": title,
        "datasource": SOURCE,
        "gridPos": {"w": size[0], "h": size[1]},
        "targets": [{"refId": chr(ord("A") + at), **target} for at, target in enumerate(targets)],
        "fieldConfig": {"defaults": defaults, "overrides": []},
        **more,
    }


def _now(expr, **more):
    """A range query would go on showing the last value of a series that has gone."""
    return [{"expr": expr, "instant": True, "range": False, **more}]


def _stat(title, expr, unit="none", bad=None):
    steps = [{"color": "text", "value": None}, *([{"color": bad, "value": 1}] if bad else [])]
    defaults = {"unit": unit, "noValue": "-", "thresholds": {"mode": "absolute", "steps": steps}}
    return _panel("stat", title, (4, 4), _now(expr), defaults, options={"graphMode": "none"})


def _word(title, expr, label):
    targets = _now(expr, legendFormat=f"{{{{{label}}}}}")
    options = {"textMode": "name", "colorMode": "none", "graphMode": "none"}
    return _panel("stat", title, (4, 4), targets, {"noValue": "-"}, options=options)


def _plot(title, queries, unit="none", width=12, height=8):
    targets = [{"expr": expr, "legendFormat": legend} for legend, expr in queries.items()]
    return _panel(
        "timeseries", title, (width, height), targets, {"unit": unit, "custom": {"spanNulls": False}}
    )


def _table(title, expr, links, value_name=None):
    hidden = {"Time": True, "Value": value_name is None}
    organize = {
        "id": "organize",
        "options": {"excludeByName": hidden, "renameByName": {"Value": value_name or ""}},
    }
    colours = [{"type": "value", "options": {state: {"color": c} for state, c in _STATE_COLOURS.items()}}]
    panel = _panel("table", title, (12, 10), _now(expr, format="table"), {}, transformations=[organize])
    panel["fieldConfig"]["overrides"] = [
        _override("monitor", {"links": links}),
        _override("state", {"mappings": colours, "custom.cellOptions": {"type": "color-text"}, **_UNKNOWN}),
    ]
    return panel


def _override(column, properties):
    return {
        "matcher": {"id": "byName", "options": column},
        "properties": [{"id": key, "value": value} for key, value in properties.items()],
    }
