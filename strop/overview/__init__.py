"""What `strop status`, `strop cycle` and `strop recommend` read and print."""
