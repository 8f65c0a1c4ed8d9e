"""The deployment: calibrators, thresholds and maps to `p_correct`, and how they are fitted and applied."""
