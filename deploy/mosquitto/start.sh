#!/bin/sh
# Sets the agent's password, keeps those of the devices, and starts the Compose stack's broker.
set -eu
umask 077
touch /mosquitto/data/passwords
printf '%s\n' "$MQTT_PASSWORD" "$MQTT_PASSWORD" | mosquitto_passwd /mosquitto/data/passwords offnominal >/dev/null
exec mosquitto -c /mosquitto/config/mosquitto.conf
