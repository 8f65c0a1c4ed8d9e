from spscore.render.formatting import figure as figure  # FORWARD
from spscore.render.formatting import joined_with_and as joined_with_and  # FORWARD
from spscore.render.formatting import percent as percent  # FORWARD
from spscore.render.formatting import share as share  # FORWARD
from spscore.render.formatting import threshold_text as threshold_text  # FORWARD
