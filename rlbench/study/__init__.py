"""Running trials, and the folder that holds their results."""
