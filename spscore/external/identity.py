from spscore.adapters.identity import told_apart as told_apart  # FORWARD
