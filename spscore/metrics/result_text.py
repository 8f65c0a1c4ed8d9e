from spscore.render.result import result_text as result_text  # FORWARD
