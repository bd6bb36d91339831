"""Keeps the other processes running, and the data folder in order."""
