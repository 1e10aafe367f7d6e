"""Show users' text safely."""


def printable(text: str) -> str:
    """Spell out control characters, so that a name cannot break a table or steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
