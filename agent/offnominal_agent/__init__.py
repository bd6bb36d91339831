"""The edge agent: MQTT in; verdicts, episodes and metrics out."""
