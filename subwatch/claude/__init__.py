"""The Claude CLI's formats and paths: bytes in, evidence out. No other package knows them."""
