"""How a device is named. This module imports nothing slow, so the command line can check a name at once."""

import re


def is_device_name(name: str) -> bool:
    return re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,4})?", name) is not None
