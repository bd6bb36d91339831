"""Small objects that stand where a value is awaited, and say whether it could be had."""

from offnominal_agent.formats.common.fields import Fields
from offnominal_agent.formats.common.json_parse import Node, dotted
from offnominal_agent.formats.common.quality_fields import is_plainly_bad


def is_reply(node: Node, name: str) -> bool:
    """An OPC UA status code, or a web server's answer for a path, as IO-Link masters send."""
    if "Code" in node:
        return {"Code", "Symbol"}.issuperset(node)
    return "code" in node and "/" in name and {"code", "data"}.issuperset(node)


def opened(node: Node, name: str, fields: Fields) -> tuple[Node | None, bool]:
    """Its fields, and whether they are good. None where it stands for a value that is missing."""
    if "Code" in node:
        code = node["Code"]
        is_status = type(code) is int and is_plainly_bad(code)
        return (None if is_status and dotted(name, "Code") not in fields.expected else node), True
    code = node["code"]
    if type(code) is not int or not 200 <= code < 1000 or fields.expected.is_spoken_for("code"):
        return node, True
    kept = {"code": code} if dotted(name, "code") in fields.expected else {}
    return kept | {"data": node.get("data")}, code < 300
