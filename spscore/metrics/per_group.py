from spscore.metrics.operating_point import point_per_group as point_per_group  # FORWARD
