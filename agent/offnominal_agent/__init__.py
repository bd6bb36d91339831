"""The edge agent: MQTT in; verdicts, episodes and metrics out."""

import logging

# Only `run` keeps a log. Other commands say what matters themselves.
logging.getLogger(__name__).addHandler(logging.NullHandler())
