"""Labels episodes whatever labels they have, as no command does."""

from offnominal_agent.store import labels


def label(database, episodes, decision, who):
    with database.writing():
        for episode in episodes:
            labels.write(database, episode, decision, who, "label")
