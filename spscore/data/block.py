from spscore.data.table import Record as Record  # FORWARD
from spscore.data.table import text_characters as text_characters  # FORWARD
