"""What Sparkplug nodes and devices declared at birth, and whether they still live."""

from msgspec import Struct, field

from offnominal_agent.formats.common.errors import Refusal, check_width

MAX_SOURCES = 20_000
MAX_METRICS = 1_000_000
"""Over all the sources that one monitor follows."""


class Publisher(Struct):
    """A node's own metrics, or those of one of its devices."""

    aliases: dict[int, str] = {}
    """Emptied as soon as they may be out of date."""
    types: dict[str, int] = {}
    spoken: dict[str, None] = {}
    """The names under which it has given readings, which go missing at its death."""
    born: bool = False
    """Whether its current birth was seen."""

    def size(self) -> int:
        return len(self.aliases) + len(self.types) + len(self.spoken)


class EdgeNode(Struct):
    session: int | None = None
    """The bdSeq of its current birth."""
    sources: dict[str, Publisher] = field(default_factory=dict)
    """By device, with "" for the node itself."""


class Births:
    def __init__(self, nodes: dict[str, EdgeNode]) -> None:
        self.nodes = nodes
        self.version = 0
        """Rises whenever `nodes` changes."""
        self.sequence: dict[str, int] = {}
        self.asked: dict[str, int] = {}
        """When each node was last asked for a rebirth."""
        self.distrusted: set[str] = set()
        """The nodes that were alive before an absence, and have been neither born nor dead since."""
        self._sources = sum(1 + len(node.sources) for node in nodes.values())
        self._metrics = sum(source.size() for node in nodes.values() for source in node.sources.values())

    def node(self, name: str) -> EdgeNode:
        if name not in self.nodes:
            self._make_room(sources=1, metrics=0)
            self.nodes[name] = EdgeNode()
        return self.nodes[name]

    def put(self, node: EdgeNode, device: str, source: Publisher) -> None:
        check_width(len(source.spoken))
        old = node.sources.get(device)
        self._make_room(sources=old is None, metrics=source.size() - (old.size() if old else 0))
        node.sources[device] = source

    def start_session(self, node: EdgeNode, session: int | None) -> None:
        """Voids every birth of the node. What its sources have spoken of is kept for a later death."""
        node.session = session
        self.version += 1
        for device, source in node.sources.items():
            self.put(node, device, Publisher(spoken=source.spoken))

    def distrust(self) -> None:
        self.sequence.clear()
        for name, node in self.nodes.items():
            self.start_session(node, None)
            if any(source.spoken for source in node.sources.values()):
                self.distrusted.add(name)

    def _make_room(self, *, sources: int, metrics: int) -> None:
        if self._sources + sources > MAX_SOURCES:
            raise Refusal(
                "too_many_assets", f"over {MAX_SOURCES:,} nodes and devices match; narrow the topic"
            )
        if self._metrics + metrics > 3 * MAX_METRICS:
            raise Refusal("too_many_channels", f"over {MAX_METRICS:,} metrics match; narrow the topic")
        self._sources += sources
        self._metrics += metrics
        self.version += 1
