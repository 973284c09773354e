"""Tools that run Strop against real services. Not part of the distribution."""
