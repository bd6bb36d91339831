"""Sparkplug B. Only `messages` and what it uses need protobuf."""
