from spscore.metrics.operating_point import Target as Target  # FORWARD
