"""Statistics on outcome tables: the bootstrap, the gates, the pilot search and the decision rule."""
