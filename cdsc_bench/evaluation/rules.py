"""The names of the model-selection rules. The command line imports them, so NumPy is not loaded."""

LABEL_FREE_RULES = ("source", "weighted", "reverse")
"""The rules that select a setting without target labels."""
TARGET_LABEL_RULES = ("oracle", "in-domain")
"""The rules that read target labels. Their entries are upper bounds, and are never ranked."""
RULES = (*LABEL_FREE_RULES, *TARGET_LABEL_RULES)
"""The valid suffixes of `NAME@RULE`."""
SELECTION_RULES = (*LABEL_FREE_RULES, "oracle")
"""The valid values of `--select`."""
