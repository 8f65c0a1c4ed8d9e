from spscore.adapters.roles import holds_scores as holds_scores  # FORWARD
