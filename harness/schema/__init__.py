"""Data that is stored in records and logs or printed as JSON. Every field declares its key explicitly."""
