from spscore.adapters.reading import is_log as is_log  # FORWARD
from spscore.adapters.reading import read_scores as read_scores  # FORWARD
