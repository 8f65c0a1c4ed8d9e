"""What the tasks of a language model share: the prompt, its fields and its tokens."""
