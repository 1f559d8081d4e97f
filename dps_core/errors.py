"""The one kind of error that is the user's to mend."""


class InputError(ValueError):
    """A file, value or option cannot be used. The message names the cause and the remedy.

    It may quote patient data, so it is shown to the user and never logged.
    """
