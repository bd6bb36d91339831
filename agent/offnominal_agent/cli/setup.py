"""Commands that get a user to a working config."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from offnominal_agent.cli.shared import FILE, config_path_option, json_option, load, print_json, print_table
from offnominal_agent.config.stream_url import refuse_as_topic
from offnominal_agent.errors import UserError
from offnominal_agent.text import printable

if TYPE_CHECKING:
    from offnominal_agent.config import Broker
    from offnominal_agent.onboarding.draft import Draft, Setting
    from offnominal_agent.onboarding.listening import Capture, SniffReport

_BROKER_KEYS = ("url", "username", "password_file", "ca_file")
_MOST_LINES = 20


def _listening_options(command: Callable[..., None]) -> Callable[..., None]:
    options = (
        click.option("--broker", "url", metavar="URL", help="By default mqtt://127.0.0.1:1883."),
        click.option("--username", help="For the broker."),
        click.option("--password-file", type=FILE, help="A file that holds the broker's password."),
        click.option("--ca-file", type=FILE, help="The certificate that signed an mqtts:// broker's."),
        click.option("--timezone", help="Of times with no offset, such as Europe/Berlin. By default UTC."),
        click.option(
            "--seconds",
            type=click.FloatRange(min=0, min_open=True),
            default=10.0,
            show_default=True,
            help="How long to listen. Ctrl-C ends it sooner.",
        ),
    )
    for option in reversed(options):
        command = option(command)
    return command


def _layout_options(command: Callable[..., None]) -> Callable[..., None]:
    """Each is the setting of the same name, and overrides what init would work out."""
    options = (
        click.option("--encoding", help="FILE's code page, such as cp1251."),
        click.option("--separator", help="What stands between FILE's cells."),
        click.option("--header-rows", metavar="N,N", callback=_listed, help="The rows of names. 0 for none."),
        click.option("--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="How 01/02/26 is meant."),
        click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
        click.option("--time-field", help="The column or field of the time."),
        click.option("--tag-field", help="The one that names each reading."),
        click.option("--value-field", help="The one that holds the reading."),
        click.option("--asset-field", help="The one that names the machine."),
        click.option("--quality-field", help="The one that says whether a reading is good."),
        click.option("--good-quality", metavar="CODE,CODE", callback=_listed, help="What it then holds."),
        click.option(
            "--missing", metavar="TEXT", multiple=True, help="A number or text that means no value."
        ),
        click.option("--ignore", metavar="NAME", multiple=True, help="A column or field to leave out."),
        click.option(
            "--units", metavar="NAME=UNIT", multiple=True, callback=_paired, help="A channel's unit."
        ),
    )
    for option in reversed(options):
        command = option(command)
    return command


def _listed(_context: click.Context, _option: click.Parameter, text: str | None) -> list[int | str]:
    return [
        int(item) if item.isdecimal() else item for item in map(str.strip, (text or "").split(",")) if item
    ]


def _paired(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("write it like power=W")
    return dict(pair.rsplit("=", 1) for pair in pairs)


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option("--name", help="The monitor's name. By default, the file's.")
@click.option("--topic", help="With FILE, where its readings come. Without, where to listen; by default #.")
@_layout_options
@_listening_options
@click.option("--force", is_flag=True, help="Replace the config if it exists.")
@config_path_option
def init(
    file: Path | None,
    name: str | None,
    topic: str | None,
    seconds: float,
    force: bool,
    config_path: Path,
    **given: Any,
) -> None:
    """Write a config from a history file or an image folder, or else from listening to the broker."""
    from offnominal_agent.onboarding import draft, from_history

    refuse_as_topic(topic or "")
    if not force:
        draft.refuse_overwriting(config_path)
    broker = _broker_settings(given, config_path)
    reading = {key: value for key, value in given.items() if value and key not in _BROKER_KEYS}
    if reading.get("header_rows") == [0]:
        reading["header_rows"] = []
    if file:
        drafts = [from_history.draft_for(file, name, topic, reading, config_path)]
    else:
        capture = _listen(draft.checked(broker, [], config_path).broker, topic or "#", seconds, reading)
        drafts = _from_broker(capture, name, reading)
    draft.write(broker, drafts, config_path, force=force)
    _print_drafts(drafts, config_path)
    _print_next_steps(drafts[0] if file else None, config_path)


@click.command()
@click.argument("topic")
@_listening_options
@config_path_option
@json_option
def sniff(topic: str, seconds: float, config_path: Path, as_json: bool, **given: Any) -> None:
    """Show what arrives on a topic: fields, rates, clock skew, and what could not be read."""
    from offnominal_agent.onboarding.draft import checked
    from offnominal_agent.onboarding.listening import report

    refuse_as_topic(topic)
    # The config's credentials are for its own broker, so any broker option sets all of them aside.
    if config_path.exists() and not any(given[key] for key in _BROKER_KEYS):
        broker = load(config_path).broker
    else:
        broker = checked(_broker_settings(given, config_path), [], config_path).broker
    heard = report(_listen(broker, topic, seconds, {"timezone": given["timezone"] or "UTC"}))
    if as_json:
        print_json(heard)
        return
    _print_report(heard)


def _print_report(heard: "SniffReport") -> None:
    from offnominal_agent import kinds
    from offnominal_agent.kinds.sensors import Sensors

    rows: list[tuple[object, ...]] = []
    for each in heard.topics:
        skew = None if each.skew_seconds is None else f"{each.skew_seconds:+,.1f} s"
        stored = " (retained)" if each.retained == each.messages else ""
        if not each.fields:
            kind = "(no readings)" if issubclass(kinds.table()[each.kind], Sensors) else f"({each.kind})"
            rows.append((each.topic + stored, kind, None, f"{each.per_second:.3g}", None, None))
        for field in each.fields:
            latest = "missing" if field.latest is None else f"{field.latest:.6g}"
            rows.append(
                (each.topic + stored, field.name, latest, f"{field.per_second:.3g}", field.missing, skew)
            )
    print_table(("topic", "field", "latest", "per second", "missing", "clock ahead by"), rows)
    for each in heard.topics:
        for reason, count in each.refused.items():
            click.echo(f"Could not read {count:,} ({reason}): {each.examples[reason]}")
        for note in each.notes:
            click.echo(f"{printable(each.topic)}: {note}")


def _broker_settings(given: dict[str, Any], config_path: Path) -> list["Setting"]:
    from offnominal_agent.config import Broker
    from offnominal_agent.onboarding.draft import Setting, relative

    values = {key: given[key] for key in _BROKER_KEYS} | {"url": given["url"] or Broker().url}
    return [
        Setting(key, relative(value, config_path) if isinstance(value, Path) else value)
        for key, value in values.items()
        if value
    ]


def _listen(broker: "Broker", topic: str, seconds: float, reading: dict[str, Any]) -> "Capture":
    from offnominal_agent.onboarding.listening import listen

    click.echo(f"Listening to {printable(topic)} on {broker.url} for {seconds:g} s.", err=True)
    capture = listen(broker, topic, seconds, reading)
    if not capture.streams:
        raise UserError(
            f"nothing came on {printable(topic)} in {capture.seconds:.3g} s. "
            "Listen longer with --seconds, and check the topic and that this user may read it."
        )
    if capture.passed_over:
        click.echo(f"Passed over {capture.passed_over:,} messages: too many. Try a narrower topic.", err=True)
    return capture


def _from_broker(capture: "Capture", name: str | None, reading: dict[str, Any]) -> list["Draft"]:
    from offnominal_agent.onboarding.draft import Setting
    from offnominal_agent.onboarding.from_broker import monitors

    drafts, left_out = monitors(capture)
    _print_some([f"Left out {line}" for line in left_out])
    if not drafts:
        raise UserError("nothing that came held fresh readings. See why with: offnominal sniff TOPIC")
    if name and len(drafts) > 1:
        raise UserError(f"--name suits one monitor, and {len(drafts)} were heard. Narrow them with --topic.")
    for each in drafts:
        each.name = name or each.name
        each.settings = [setting for setting in each.settings if setting.key not in reading]
        each.settings += [Setting(key, value) for key, value in reading.items()]
    return drafts


def _print_drafts(drafts: list["Draft"], config_path: Path) -> None:
    click.echo(f"Wrote {config_path}.")
    lines = []
    for each in drafts:
        lines.append(f"{each.name}: {each.about}")
        proposed = [setting for setting in each.settings if setting.key == "run_when" and setting.active]
        lines += [f'  run_when = "{setting.value}". {setting.why}' for setting in proposed]
        lines += [f"  Warning: {warning}" for warning in each.warnings]
    _print_some(lines)
    _print_some([f"  {line}" for each in drafts for line in each.shown])


def _print_some(lines: list[str]) -> None:
    for line in lines[:_MOST_LINES]:
        click.echo(printable(line))
    if len(lines) > _MOST_LINES:
        click.echo(f"... and {len(lines) - _MOST_LINES:,} more")


def _print_next_steps(with_history: "Draft | None", config_path: Path) -> None:
    config = [] if config_path == Path("offnominal.toml") else ["-c", str(config_path)]
    fit = shlex.join(
        ["offnominal-train", "fit", *config, *(with_history.fit_options if with_history else ())]
    )
    run = shlex.join(["offnominal", "run", *config])
    if with_history:
        click.echo(f"\nNext, read its comments, then fit a model and start watching:\n  {fit}\n  {run}")
    else:
        click.echo(f"\nNext, delete the monitors that you do not want, and start recording:\n  {run}")
        click.echo(f"When it has recorded a stretch of normal running, fit while it runs:\n  {fit}")
