"""Environments: finite models, compiled simulators, and adapters to Gymnasium and ALE."""
