"""Each message is a part, a cycle or a batch, and is scored alone."""

from offnominal_agent.kinds.sensors import Sensors


class Vectors(Sensors):
    name = "vectors"


KIND = Vectors
