"""Plugin discovery, and the parsing of method specifications."""
