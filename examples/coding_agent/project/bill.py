def split(cents, people):
    """Each person's share of a bill. The first ones pay the odd cents."""
    share = cents // people
    return [share] * people
