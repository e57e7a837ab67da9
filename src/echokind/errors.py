"""The one exception that users need to catch."""


class InputError(ValueError):
    """Something is wrong with the data or the options. The message names the cause and the remedy."""
