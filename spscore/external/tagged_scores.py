from spscore.adapters.tagged_scores import tagged_roles as tagged_roles  # FORWARD
