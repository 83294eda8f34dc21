"""Generated from proto/muster/v1 by generate.sh."""
