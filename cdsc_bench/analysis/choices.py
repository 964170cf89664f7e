"""The valid values of report options. The CLI loads this module, so it imports nothing."""

TEXT_FORMATS = ("table", "markdown", "latex", "csv", "json")
FORMATS = (*TEXT_FORMATS, "html")
VIEWS = ("entry", "task", "seed")
"""The values of `per`: the unit of a leaderboard's rows."""
ENTRY_SOURCES = ("workspace", "mlflow", "shipped")
"""Where entries are loaded from. As a suffix `@SOURCE`, it disambiguates entries of one name."""
