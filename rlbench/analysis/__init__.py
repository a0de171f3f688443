"""From results to rankings, effects and verdicts."""
