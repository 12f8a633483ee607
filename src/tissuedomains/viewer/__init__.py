"""The local server behind `tissuedomains view`. Its page is the report's."""
