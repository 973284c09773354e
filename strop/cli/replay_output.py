"""Moved to `strop.cli.output.replay`."""

from strop.cli.output.replay import print_verdict as print_verdict
