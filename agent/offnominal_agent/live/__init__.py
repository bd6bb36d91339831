"""The running agent: MQTT intake, scoring workers, metrics and their supervisor."""
