"""The root of Covey's exception tree."""


class CoveyError(Exception):
    """Something that Covey can explain: its text is fit to show to a user."""
