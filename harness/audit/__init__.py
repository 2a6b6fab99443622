"""Check that each decision rule was sealed before its data existed. By default no code of the project runs."""
