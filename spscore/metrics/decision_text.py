from spscore.render.summary import broken_target_text as broken_target_text  # FORWARD
