"""The report and the local page. Both are the same HTML, made on the server."""
