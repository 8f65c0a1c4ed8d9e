"""One function a verb: the Python API."""
