"""One module for each page. A page takes a `Visit` and returns what its template shows."""
