from spscore.metrics.figures import confidence_of as confidence_of  # FORWARD
from spscore.metrics.figures import judged_rows as judged_rows  # FORWARD
from spscore.metrics.figures import measure_part as measure_part  # FORWARD
from spscore.render.result import summarise as summarise  # FORWARD
