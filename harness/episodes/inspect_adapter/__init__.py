"""Running the tasks of Inspect (inspect.aisi.org.uk) on an engine. Every module here needs the extra `inspect`."""
