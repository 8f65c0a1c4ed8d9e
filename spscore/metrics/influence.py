from spscore.metrics.intervals import Influence as Influence  # FORWARD
