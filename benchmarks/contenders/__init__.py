"""One module a contender. Each runs in a process of its own, and the peers import nothing of spscore's."""
