from spscore.data.example import heldout_groups as heldout_groups  # FORWARD
from spscore.data.example import subsample as subsample  # FORWARD
