from spscore.store.baseline import label_key as label_key  # FORWARD
