"""The inputs that determine a result: code, object state, files and library versions."""
