"""From verdicts to episodes. `tracker` holds the one rule for opening, escalating and closing them."""
