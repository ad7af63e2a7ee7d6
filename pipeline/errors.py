"""User-facing exceptions. Each message is one line that names the cause."""


class PeripheralError(Exception):
    """Invalid input or a misconfigured environment. No data was lost."""


class ModelError(PeripheralError):
    """A model is missing, timed out, is unreachable or returned an unparsable response.

    `affects_all_inputs` is true if the same call would fail for any other page too.
    """

    affects_all_inputs = True


class UnreadablePageError(PeripheralError):
    """A file cannot be read or decoded as a page."""


def build_missing_extra_error(extra: str, purpose: str) -> ModelError:
    return ModelError(f"{purpose} requires the '{extra}' extra: in a checkout, run `make install EXTRAS={extra}`")
