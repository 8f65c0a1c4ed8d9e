"""Running a language model: the likelihood of given answers, and generated ones."""
