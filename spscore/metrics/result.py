from spscore.metrics.decisions import Answered as Answered  # FORWARD
from spscore.metrics.figures import is_flattered as is_flattered  # FORWARD
from spscore.render.result import Result as Result  # FORWARD
from spscore.render.result import dump_of as dump_of  # FORWARD
