"""From MQTT messages to samples, whatever the device's payload format. `registry` lists the formats."""
