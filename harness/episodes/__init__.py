"""Episodes: frames, the agent loop, parsers and tools."""
